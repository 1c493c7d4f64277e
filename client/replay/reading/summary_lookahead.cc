#include "client/replay/reading/summary_lookahead.h"

#include <algorithm>
#include <utility>

namespace pmud {
namespace {

// More than the million calls that can be pending take.
constexpr size_t kMaxHeldBytes = size_t{64} << 20;

}  // namespace

PacketScanner::Found EndFinder::NextPacket() {
  if (held_.empty()) return scanner_.Next();
  PacketScanner::Found found = std::move(held_.front().found);
  current_ = std::move(held_.front().bytes);
  held_.pop_front();
  found.frame = current_;
  return found;
}

// The calls of a probe that --max-rate removed are pending too, though they may have returned.
void EndFinder::NoteNotices(const pb::Batch& batch) {
  for (const std::string& notice : batch.notices()) {
    if (notice.find("over --max-rate") != std::string::npos) has_removed_probes_ = true;
  }
}

void EndFinder::Consider(const pb::Batch& batch) {
  NoteNotices(batch);
  const pb::Samples& samples = batch.samples();
  if (has_read_ahead_ || !samples.age_ns_plus_one().empty() ||
      std::ranges::count(samples.ending(), pb::ENDING_PENDING) == 0) {
    return;
  }
  has_read_ahead_ = true;
  if (batch.has_summary()) {
    end_ns_ = batch.summary().end_time_ns();
  } else {
    ReadToSummary();
  }
}

void EndFinder::ReadToSummary() {
  PacketReader reader;
  pb::Batch batch;
  for (size_t bytes = 0; bytes < kMaxHeldBytes && !end_ns_;) {
    const PacketScanner::Found found = scanner_.Next();
    held_.push_back({std::string(found.frame), found});
    bytes += found.frame.size() + sizeof(HeldPacket);
    if (!reader.Read(found.frame, batch).ok()) return;
    NoteNotices(batch);
    if (batch.has_summary()) end_ns_ = batch.summary().end_time_ns();
  }
}

}  // namespace pmud
