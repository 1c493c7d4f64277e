#include "trace/windows/packet_window.h"

#include <algorithm>

#include "trace/model.h"

namespace pmud {
namespace {

constexpr size_t kMaxOldNotices = 1000;

// Returns when sample `i` ended, given when it began. The end of a call that did not return is
// unknown, so the packet's arrival stands in for it.
uint64_t EndOfSample(const pb::Samples& samples, int i, uint64_t start_ns, uint64_t arrived_ns) {
  const bool is_call = i < samples.ending_size() && i < samples.duration_ns_size();
  if (!is_call) return start_ns;
  if (samples.ending(i) != pb::ENDING_RETURN) return arrived_ns;
  return start_ns + samples.duration_ns(i);
}

uint64_t LatestEnd(const pb::Samples& samples, uint64_t arrived_ns) {
  uint64_t latest_ns = 0;
  uint64_t time_ns = 0;
  for (int i = 0; i < samples.time_delta_ns_size(); ++i) {
    time_ns += samples.time_delta_ns(i);
    latest_ns = std::max(latest_ns, EndOfSample(samples, i, time_ns, arrived_ns));
  }
  return latest_ns;
}

// Counts the samples that come before the first one to end at `from_ns` or later.
int CountSamplesBefore(uint64_t from_ns, const pb::Samples& samples, uint64_t arrived_ns) {
  uint64_t time_ns = 0;
  for (int i = 0; i < samples.time_delta_ns_size(); ++i) {
    time_ns += samples.time_delta_ns(i);
    if (EndOfSample(samples, i, time_ns, arrived_ns) >= from_ns) return i;
  }
  return samples.time_delta_ns_size();
}

template <typename Column>
void DropFirst(int count, Column* column) {
  column->erase(column->begin(), column->begin() + std::min(count, column->size()));
}

void DropFirstValues(const pb::Header& header, int count, pb::Samples& samples) {
  int states = 0;
  int blobs = 0;
  int numbers = 0;
  for (int i = 0; i < count; ++i) {
    for (const pb::Field& field : header.probes(static_cast<int>(samples.probe(i))).fields()) {
      const Value value{samples.value_states(states)};
      ++states;
      if (!value.is_known()) continue;
      if (IsBlob(field)) {
        ++blobs;
      } else {
        ++numbers;
      }
    }
  }
  DropFirst(states, samples.mutable_value_states());
  DropFirst(blobs, samples.mutable_blobs());
  DropFirst(numbers, samples.mutable_numbers());
}

// The entry that becomes the first must hold its whole value, and no longer a delta.
void DropFirstDeltas(int count, google::protobuf::RepeatedField<int64_t>* deltas) {
  if (count < deltas->size()) {
    uint64_t sum = 0;
    for (int i = 0; i <= count; ++i) sum += deltas->Get(i);
    deltas->Set(count, static_cast<int64_t>(sum));
  }
  DropFirst(count, deltas);
}

// A Why names its sample by index.
void DropFirstWhys(uint32_t count, google::protobuf::RepeatedPtrField<pb::Why>& whys) {
  const auto is_dropped = [count](const pb::Why& why) { return why.index() < count; };
  DropFirst(static_cast<int>(std::count_if(whys.begin(), whys.end(), is_dropped)), &whys);
  for (pb::Why& why : whys) why.set_index(why.index() - count);
}

// Aggregates need no care here, because only traces of totals have them and those have no window.
void DropFirstSamples(const pb::Header& header, int count, pb::Samples& samples) {
  DropFirstValues(header, count, samples);
  DropFirstDeltas(count, samples.mutable_time_delta_ns());
  DropFirstDeltas(count, samples.mutable_address_delta());
  for (auto* column : {samples.mutable_probe(), samples.mutable_thread(), samples.mutable_cpu(),
                       samples.mutable_stack(), samples.mutable_tail_caller_plus_one()})
    DropFirst(count, column);
  for (auto* column :
       {samples.mutable_count(), samples.mutable_duration_ns(), samples.mutable_traps(),
        samples.mutable_steps(), samples.mutable_hooks(), samples.mutable_on_cpu_ns_plus_one(),
        samples.mutable_age_ns_plus_one(), samples.mutable_goroutine()})
    DropFirst(count, column);
  DropFirst(count, samples.mutable_ending());
  DropFirstWhys(count, *samples.mutable_whys());
  for (pb::CounterColumn& column : *samples.mutable_counters())
    DropFirst(count, column.mutable_value_plus_one());
}

// Writes packets from any source as one sequence, numbered from 0.
class RenumberingWriter {
 public:
  explicit RenumberingWriter(const PacketWindow::WriteBytes& write_bytes)
      : write_bytes_(write_bytes) {}

  Result<> WriteBatch(const pb::Batch& batch) {
    PMUD_TRY(writer_.Write(batch, packet_));
    return Send();
  }

  Result<> WritePacket(const std::string& packet) {
    packet_ = packet;
    return Send();
  }

 private:
  Result<> Send() {
    Renumber(packet_, sequence_);
    ++sequence_;
    return write_bytes_(packet_);
  }

  const PacketWindow::WriteBytes& write_bytes_;
  PacketWriter writer_;
  std::string packet_;
  uint32_t sequence_ = 0;
};

}  // namespace

Result<> PacketWindow::Add(std::string_view packet, uint64_t now_ns) {
  PMUD_TRY(reader_.Read(packet, batch_));
  if (batch_.has_summary()) return Ok{};
  if (batch_.reset()) epochs_.emplace_back();
  Epoch& epoch = epochs_.back();
  const uint64_t samples = batch_.samples().time_delta_ns_size();
  epoch.last_ns = std::max(epoch.last_ns, LatestEnd(batch_.samples(), now_ns));
  epoch.entries.push_back({std::string(packet), now_ns, samples});
  epoch.notices.insert(epoch.notices.end(), batch_.notices().begin(), batch_.notices().end());
  epoch.bytes += packet.size() + sizeof(Entry);
  bytes_ += packet.size() + sizeof(Entry);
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

pb::Batch PacketWindow::OpeningBatch(uint64_t from_ns) const {
  pb::Batch batch;
  *batch.mutable_header() = header_;
  batch.mutable_header()->set_window_start_ns(from_ns);
  batch.mutable_notices()->Add(old_notices_.begin(), old_notices_.end());
  return batch;
}

Result<pb::Summary> PacketWindow::Write(uint64_t from_ns, const pb::Summary* hit_counts,
                                        const WriteBytes& write_bytes) {
  PMUD_TRY(write_bytes(MakePreamble()));
  RenumberingWriter writer(write_bytes);
  PMUD_TRY(writer.WriteBatch(OpeningBatch(from_ns)));

  uint64_t written = 0;
  for (const Epoch& epoch : epochs_) {
    for (const Entry& entry : epoch.entries) {
      // Once the window has begun, packets are copied as they are.
      if (written > 0) {
        PMUD_TRY(writer.WritePacket(entry.packet));
        written += entry.samples;
        continue;
      }
      PMUD_TRY(reader_.Read(entry.packet, batch_));
      const int too_old = CountSamplesBefore(from_ns, batch_.samples(), entry.arrived_ns);
      DropFirstSamples(header_, too_old, *batch_.mutable_samples());
      batch_.clear_header();
      PMUD_TRY(writer.WriteBatch(batch_));
      written += entry.samples - too_old;
    }
  }

  pb::Summary summary = hit_counts != nullptr ? *hit_counts : pb::Summary();
  summary.set_skipped(summary.skipped() + summary.samples() - written);
  summary.set_samples(written);
  if (hit_counts != nullptr) {
    pb::Batch closing;
    *closing.mutable_summary() = summary;
    PMUD_TRY(writer.WriteBatch(closing));
  }
  return summary;
}

}  // namespace pmud
