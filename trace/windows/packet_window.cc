#include "trace/windows/packet_window.h"

#include <algorithm>

#include "trace/model.h"

namespace pmud {
namespace {

constexpr size_t kMaxOldNotices = 1000;

// Calls `visit` with each sample's end, until it returns false. Returns how many passed.
template <typename Visit>
int ForEachEnd(const pb::Samples& samples, uint64_t arrived_ns, Visit visit) {
  uint64_t time_ns = 0;
  for (int i = 0; i < samples.time_delta_ns_size(); ++i) {
    time_ns += samples.time_delta_ns(i);
    uint64_t end_ns = time_ns;
    if (i < std::min(samples.ending_size(), samples.duration_ns_size()))
      end_ns =
          samples.ending(i) == pb::ENDING_RETURN ? time_ns + samples.duration_ns(i) : arrived_ns;
    if (!visit(end_ns)) return i;
  }
  return samples.time_delta_ns_size();
}

template <typename Column>
void DropFirst(int count, Column* column) {
  column->erase(column->begin(), column->begin() + std::min(count, column->size()));
}

// A recording has no aggregates, which only totals have.
void DropFirstSamples(const pb::Header& header, int count, pb::Samples& samples) {
  int states = 0;
  int blobs = 0;
  int numbers = 0;
  for (int i = 0; i < count; ++i) {
    for (const pb::Field& field : header.probes(static_cast<int>(samples.probe(i))).fields()) {
      if (Value{samples.value_states(states++)}.is_known()) ++(IsBlob(field) ? blobs : numbers);
    }
  }
  DropFirst(states, samples.mutable_value_states());
  DropFirst(blobs, samples.mutable_blobs());
  DropFirst(numbers, samples.mutable_numbers());
  for (auto* deltas : {samples.mutable_time_delta_ns(), samples.mutable_address_delta()}) {
    if (count < deltas->size()) {
      uint64_t sum = 0;
      for (int i = 0; i <= count; ++i) sum += deltas->Get(i);
      deltas->Set(count, static_cast<int64_t>(sum));
    }
    DropFirst(count, deltas);
  }
  for (auto* column : {samples.mutable_probe(), samples.mutable_thread(), samples.mutable_cpu(),
                       samples.mutable_stack(), samples.mutable_tail_caller_plus_one()})
    DropFirst(count, column);
  for (auto* column : {samples.mutable_count(), samples.mutable_duration_ns(),
                       samples.mutable_traps(), samples.mutable_steps(),
                       samples.mutable_on_cpu_ns_plus_one(), samples.mutable_age_ns_plus_one()})
    DropFirst(count, column);
  DropFirst(count, samples.mutable_ending());
  for (pb::CounterColumn& column : *samples.mutable_counters())
    DropFirst(count, column.mutable_value_plus_one());
}

}  // namespace

Result<> PacketWindow::Add(std::string_view frame, uint64_t now_ns) {
  PMUD_TRY(reader_.Read(frame, batch_));
  if (batch_.has_summary()) return Ok{};
  Epoch& epoch = batch_.reset() ? epochs_.emplace_back() : epochs_.back();
  const int samples = ForEachEnd(batch_.samples(), now_ns, [&](uint64_t end_ns) {
    epoch.last_ns = std::max(epoch.last_ns, end_ns);
    return true;
  });
  epoch.entries.push_back({std::string(frame), now_ns, static_cast<uint64_t>(samples)});
  epoch.notices.insert(epoch.notices.end(), batch_.notices().begin(), batch_.notices().end());
  epoch.bytes += frame.size() + sizeof(Entry);
  bytes_ += frame.size() + sizeof(Entry);
  while (bytes_ > max_bytes_ && epochs_.size() > 1) {
    whole_from_ns_ = std::max(whole_from_ns_, epochs_.front().last_ns + 1);
    DropEpoch();
  }
  return Ok{};
}

void PacketWindow::KeepFrom(uint64_t ns) {
  while (epochs_.size() > 1 && epochs_.front().last_ns < ns) DropEpoch();
}

void PacketWindow::DropEpoch() {
  for (std::string& notice : epochs_.front().notices) {
    if (old_notices_.size() < kMaxOldNotices) old_notices_.push_back(std::move(notice));
  }
  bytes_ -= epochs_.front().bytes;
  epochs_.pop_front();
}

Result<pb::Summary> PacketWindow::Write(uint64_t from_ns, const pb::Summary* tally, Output& file) {
  std::string frame;
  uint32_t sequence = 0;
  PacketWriter writer;
  const auto send = [&] {
    Renumber(frame, sequence++);
    file.Write(frame);
  };
  pb::Batch own;
  *own.mutable_header() = header_;
  own.mutable_header()->set_window_start_ns(from_ns);
  own.mutable_notices()->Add(old_notices_.begin(), old_notices_.end());
  file.Write(MakePreamble());
  PMUD_TRY(writer.Write(own, frame));
  send();

  uint64_t written = 0;
  for (const Epoch& epoch : epochs_) {
    for (const Entry& entry : epoch.entries) {
      frame = entry.frame;
      int dropped = 0;
      // Once the window has begun, frames go as they are.
      if (written == 0) {
        PMUD_TRY(reader_.Read(entry.frame, batch_));
        dropped = ForEachEnd(batch_.samples(), entry.arrived_ns,
                             [from_ns](uint64_t end_ns) { return end_ns < from_ns; });
        DropFirstSamples(header_, dropped, *batch_.mutable_samples());
        batch_.clear_header();
        PMUD_TRY(writer.Write(batch_, frame));
      }
      written += entry.samples - dropped;
      send();
    }
  }

  pb::Summary summary = tally != nullptr ? *tally : pb::Summary();
  summary.set_skipped(summary.skipped() + summary.samples() - written);
  summary.set_samples(written);
  if (tally != nullptr) {
    own.Clear();
    *own.mutable_summary() = summary;
    PMUD_TRY(writer.Write(own, frame));
    send();
  }
  PMUD_TRY(file.Flush());
  return summary;
}

}  // namespace pmud
