// Reads one recording. A file may have been cut short by a crash, or damaged on the disk, so this
// yields every packet that is intact, and remembers what was not for a report at the end.
//
//   PMUD_ASSIGN(auto recording, Recording::Open(path));
//   do {
//     while (const Sample* sample = recording->Next()) ...
//   } while (recording->NextPacket());
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/replay/reading/summary_lookahead.h"
#include "common/os/fd.h"
#include "trace/decoder.h"
#include "trace/packet_scanner.h"

namespace pmud {

class Recording final : private TraceSink {
 public:
  // "-" means standard input. This reads up to the header. It fails only if the file cannot be
  // opened or is no recording at all.
  static Result<std::unique_ptr<Recording>> Open(const std::string& path);

  const std::string& name() const { return name_; }
  // Each is unset if it was lost to damage. The summary is also unset until the end has been read.
  const std::optional<FormatVersion>& version() const { return version_; }
  const std::optional<pb::Header>& header() const { return header_; }
  const std::optional<pb::Summary>& summary() const { return summary_; }

  // Returns the next sample of the current packet, or null after its last.
  const Sample* Next();
  // Loads the next intact packet, and returns false if there is none. It may wait for a pipe.
  bool NextPacket();
  // Returns the current packet's notices. Call it after taking the packet's samples.
  std::vector<std::string> TakeNotices();
  // The same for its progress, if it has any.
  std::optional<pb::Progress> TakeProgress();
  // Whether the ids of threads and stacks have begun again since this was last called.
  bool TakeReset() { return std::exchange(was_reset_, false); }

  uint64_t bytes_read() const { return scanner_.offset(); }
  // The file's size, or 0 for a pipe.
  uint64_t bytes() const { return bytes_; }

  // Returns a sentence for each damaged part, up to a limit.
  std::vector<std::string> DamageReport() const;
  bool is_damaged() const { return damage_count_ > 0; }

 private:
  Recording(std::string name, Fd file, uint64_t bytes);

  void OnHeader(const pb::Header& header) override { header_ = header; }
  void OnSample(const Sample& /*sample*/) override {}
  void OnNotice(std::string_view notice) override { notices_.emplace_back(notice); }
  void OnProgress(const pb::Progress& progress) override { progress_ = progress; }
  void OnSummary(const pb::Summary& summary) override { summary_ = summary; }
  void OnReset() override { was_reset_ = true; }

  void FinishPacket();
  PacketScanner::Found FindPacketInOrder();
  void NoteEndOfFile(const PacketScanner::Found& found);
  Result<> Load(PacketScanner::Found& found);
  // `resumed_at` is the offset at which reading went on, if it did.
  void NoteDamage(const PacketScanner::Damage& damage, std::optional<uint64_t> resumed_at);

  std::string name_;
  Fd file_;
  uint64_t bytes_;
  PacketScanner scanner_;
  SummaryLookahead lookahead_;
  TraceDecoder decoder_;
  std::optional<FormatVersion> version_;
  std::optional<pb::Header> header_;
  std::optional<pb::Summary> summary_;
  // A copy of a pending call that was recorded without its age, with the age filled in.
  Sample sample_with_age_;
  std::vector<std::string> notices_;
  std::optional<pb::Progress> progress_;
  std::vector<std::string> damage_lines_;
  uint64_t damage_count_ = 0;
  bool is_loaded_ = false;
  bool was_reset_ = false;
  bool has_ended_ = false;
};

}  // namespace pmud
