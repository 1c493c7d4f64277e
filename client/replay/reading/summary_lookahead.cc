#include "client/replay/reading/summary_lookahead.h"

#include <algorithm>
#include <utility>

namespace pmud {
namespace {

// At most a million calls can be pending, and their packets take less than this.
constexpr size_t kMaxHeldBytes = size_t{64} << 20;

}  // namespace

PacketScanner::Found SummaryLookahead::NextPacket() {
  if (held_.empty()) return scanner_.Next();
  PacketScanner::Found found = std::move(held_.front().found);
  current_ = std::move(held_.front().bytes);
  held_.pop_front();
  found.packet = current_;
  return found;
}

// The calls of a probe that --max-rate removed are pending too, though they may have returned.
void SummaryLookahead::NoteNotices(const pb::Batch& batch) {
  for (const std::string& notice : batch.notices()) {
    if (notice.find("over --max-rate") != std::string::npos) has_removed_probes_ = true;
  }
}

void SummaryLookahead::Consider(const pb::Batch& batch) {
  NoteNotices(batch);
  const pb::Samples& samples = batch.samples();
  const bool has_ages = !samples.age_ns_plus_one().empty();
  // Such a trace is newer, and its pending samples without an age only report entries.
  if (batch.header().reports_progress() || batch.header_copy().reports_progress())
    has_read_ahead_ = true;
  if (has_read_ahead_ || has_ages) return;
  if (std::ranges::count(samples.ending(), pb::ENDING_PENDING) == 0) return;
  has_read_ahead_ = true;
  if (batch.has_summary()) {
    end_ns_ = batch.summary().end_time_ns();
  } else {
    ReadToSummary();
  }
}

void SummaryLookahead::ReadToSummary() {
  PacketReader reader;
  pb::Batch batch;
  size_t held_bytes = 0;
  while (held_bytes < kMaxHeldBytes && !end_ns_) {
    const PacketScanner::Found found = scanner_.Next();
    held_.push_back({std::string(found.packet), found});
    held_bytes += found.packet.size() + sizeof(HeldPacket);
    const Result<> read = reader.Read(found.packet, batch);
    if (!read.ok()) return;
    NoteNotices(batch);
    if (batch.has_summary()) end_ns_ = batch.summary().end_time_ns();
  }
}

}  // namespace pmud
