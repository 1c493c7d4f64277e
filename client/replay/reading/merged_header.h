// Several recordings, perhaps from different machines, can be shown as one trace. But each numbers
// its own probes and counters, and has its own clock. This makes one header for all of them, and
// says how to translate the samples of each. sample_translator.h then does the translating.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/replay/reading/recording.h"

namespace pmud {

// A trace that is to be merged. `name` is for messages.
struct NamedHeader {
  std::string name;
  const pb::Header* header = nullptr;
};

struct MergedHeader {
  // How the samples of one recording fit into the merged trace.
  struct Part {
    // For each of its probes, the index in the merged header.
    std::vector<uint32_t> probes;
    // For each of its counters, the index in the merged header. It is unset for one that is left
    // out.
    std::vector<std::optional<uint32_t>> counters;
    // This is added to its times, modulo 2^64, to put them on the earliest recording's clock.
    uint64_t shift_ns = 0;
    std::string host;
    // Whether kubectl pmud made it. Each of its threads then names its own host.
    bool is_of_cluster = false;
  };

  pb::Header header;
  // There is one for each recording, or none if there is only one recording.
  std::vector<Part> parts;
  bool has_several_hosts = false;
  std::vector<std::string> notices;
};

// There must be at least one recording, and each must have a header.
MergedHeader MergeHeaders(const std::vector<Recording*>& recordings);
// The same for any traces. The result has a part even if there is only one.
MergedHeader MergeNamedHeaders(const std::vector<NamedHeader>& traces);

}  // namespace pmud
