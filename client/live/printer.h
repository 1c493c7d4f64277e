// The usual consumer of a live trace. It shows the trace through a view, saves it as a recording,
// or does both. A recording is simply the packets as they came, after a short preamble.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/live/packet_consumer.h"
#include "client/views/view_options.h"

namespace pmud {

struct PrinterOptions {
  ViewOptions view;
  // Where the view writes. It is empty for stdout.
  std::string output;
  // Whether to show only the summary, on stderr, in place of the view.
  bool only_summary = false;
  // Where to save the trace, if anywhere. It is empty for stdout. Each packet is written as it
  // arrives, so a killed client loses only what it had not received.
  std::optional<std::string> recording;
};

Result<std::unique_ptr<PacketConsumer>> MakePrinter(const PrinterOptions& options,
                                                    const pb::Header& header);

// These two are for `record`, which shows only the summary. `path` is empty for stdout.
Result<> CheckPlaceOfRecording(const std::string& path);
Result<std::unique_ptr<PacketConsumer>> MakeRecorder(const ViewOptions& view,
                                                     const std::string& path,
                                                     const pb::Header& header);

// Makes room for a new recording by moving an earlier file to FILE.old. It overwrites FILE.old only
// if that is a recording.
Result<> MoveAside(const std::string& named_path);

}  // namespace pmud
