// A recording that is being read. It gives all that is intact, and remembers what was not.
//
//   PMUD_ASSIGN(auto recording, Recording::Open(path));
//   do {
//     while (const Sample* sample = recording->Next()) ...
//   } while (recording->NextPacket());
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/replay/reading/summary_lookahead.h"
#include "common/os/fd.h"
#include "trace/decoder.h"
#include "trace/packet_scanner.h"

namespace pmud {

class Recording final : private TraceSink {
 public:
  // "-" is standard input. Reads up to the header, and fails only for what is no recording.
  static Result<std::unique_ptr<Recording>> Open(const std::string& path);

  const std::string& name() const { return name_; }
  // Each is unset if damage took it, and the summary until the end.
  const std::optional<FormatVersion>& version() const { return version_; }
  const std::optional<pb::Header>& header() const { return header_; }
  const std::optional<pb::Summary>& summary() const { return summary_; }

  // Null at the end of a frame.
  const Sample* Next();
  // Returns false at the end. It may wait for a pipe.
  bool NextPacket();
  // Those of the frame, once its samples have been taken.
  std::vector<std::string> TakeNotices();
  // Whether ids have begun again since this was last asked.
  bool TakeReset() { return std::exchange(was_reset_, false); }

  uint64_t bytes_read() const { return scanner_.offset(); }
  // 0 for a pipe.
  uint64_t bytes() const { return bytes_; }

  // A sentence for each damaged place, up to a limit.
  std::vector<std::string> DamageReport() const;
  bool is_damaged() const { return damaged_places_ > 0; }

 private:
  Recording(std::string name, Fd file, uint64_t bytes);

  void OnHeader(const pb::Header& header) override { header_ = header; }
  void OnSample(const Sample& /*sample*/) override {}
  void OnNotice(std::string_view notice) override { notices_.emplace_back(notice); }
  void OnSummary(const pb::Summary& summary) override { summary_ = summary; }
  void OnReset() override { was_reset_ = true; }

  void FinishPacket();
  void NoteDamage(const PacketScanner::Damage& damage, std::optional<uint64_t> resumed);

  std::string name_;
  Fd file_;
  uint64_t bytes_;
  PacketScanner scanner_;
  EndFinder end_finder_;
  TraceDecoder decoder_;
  std::optional<FormatVersion> version_;
  std::optional<pb::Header> header_;
  std::optional<pb::Summary> summary_;
  Sample aged_;  // a pending call that was recorded without its age
  std::vector<std::string> notices_;
  std::vector<std::string> damage_;
  uint64_t damaged_places_ = 0;
  bool is_loaded_ = false;
  bool was_reset_ = false;
  bool has_ended_ = false;
};

}  // namespace pmud
