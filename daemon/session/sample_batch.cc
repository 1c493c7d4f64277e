#include "daemon/session/sample_batch.h"

#include <cstring>
#include <utility>

#include "common/limits.h"

namespace pmud {
namespace {

static_assert(PMUD_UNKNOWN_COUNT == kUnknownCount);
static_assert(int{PMUD_VALUE_MISSING} == pb::VALUE_MISSING &&
              int{PMUD_VALUE_DIVISION_BY_ZERO} == pb::VALUE_DIVISION_BY_ZERO);
static_assert(int{PMUD_ENDED_UNWOUND} == pb::ENDING_UNWOUND &&
              int{PMUD_ENDED_PENDING} == pb::ENDING_PENDING);

constexpr size_t kMaxBatchFrames = size_t{1} << 20;

// The number of an unknown value is the reason why it is unknown.
Value ToValue(uint64_t number, bool is_unknown) {
  if (!is_unknown) return {pb::VALUE_KNOWN, number};
  const bool is_valid_reason = number > pb::VALUE_MISSING && number <= pb::ValueState_MAX;
  if (!is_valid_reason) return {pb::VALUE_MISSING};
  return {static_cast<pb::ValueState>(number)};
}

void SetCall(const CallEnd& end, Call& call) {
  call.ending = static_cast<pb::Ending>(end.how);
  const bool has_returned = call.has_returned();
  call.duration_ns = has_returned ? end.duration_ns : 0;
  call.traps = has_returned ? end.traps : 0;
  call.steps = has_returned ? end.single_steps : 0;
  call.hooks = has_returned ? end.hooks : 0;
  call.tail_caller = end.tail_caller;
  call.on_cpu_ns.reset();
  call.age_ns.reset();
  if (call.was_in_progress() && end.duration_ns != 0) call.age_ns = end.duration_ns;
}

}  // namespace

bool SampleBatch::has_room() const {
  return entries_.size() < kMaxSamplesPerPacket && frames_.size() < kMaxBatchFrames &&
         blob_bytes_ < kPacketValueBytes;
}

void SampleBatch::AddHit(const Hit& hit) {
  Entry& entry = entries_.emplace_back(Entry{.header = hit.header, .frames_end = frames_.size()});
  if (hit.call_end != nullptr) SetCall(*hit.call_end, entry.call);
  AddCounts(hit.counts, entry.call);
  if (hit.values != nullptr) AddValues(hit);
}

void SampleBatch::EncodeAtOnce(const Hit& hit, TraceEncoder& encoder) {
  Describe(hit.header);
  if (hit.call_end != nullptr) SetCall(*hit.call_end, sample_.call);
  if (!hit.counts.empty()) AddCounts(hit.counts, sample_.call);
  if (hit.values != nullptr) AddValues(hit);
  sample_.count = 1;
  sample_.counters = counts_;
  sample_.values = values_;
  sample_.aggregate.reset();
  encoder.Add(sample_);
  Clear();
}

void SampleBatch::AddGroup(const GroupKey& key, const GroupTotals& totals, uint64_t time_ns) {
  entries_.push_back(
      {.header = {.time_ns = time_ns, .probe = key.probe, .pid = key.pid, .comm = key.comm},
       .count = totals.count,
       .frames_end = frames_.size(),
       .call = {.ending = static_cast<pb::Ending>(key.ended),
                .duration_ns = totals.duration_ns,
                .traps = totals.traps,
                .steps = totals.single_steps,
                .hooks = totals.hooks,
                .tail_caller = key.tail_caller},
       .aggregate = Aggregate{.min_ns = plan_.header.has_returns() ? totals.min_ns : 0,
                              .max_ns = totals.max_ns,
                              .sum = static_cast<int64_t>(totals.sum)}});
  AddCounts(totals.counters, entries_.back().call);

  // Of the probe's fields, a group has values only for those in its key.
  const size_t first = values_.size();
  values_.resize(first + ProbeOf(key.probe).fields_size());
  const pmud_program& program = plan_.instrumentation.sites[key.probe].action.program;
  for (int i = 0; i < plan_.instrumentation.settings.key_values; ++i) {
    const size_t field = program.key_values[i];
    values_.at(first + field) = ToValue(key.values[i].number, key.values[i].is_unknown);
  }
}

// The clock may be an extra counter, after those that the user asked for.
void SampleBatch::AddCounts(std::span<const __u64> counts, Call& call) {
  counts_.insert(counts_.end(), counts.begin(), counts.begin() + plan_.header.counters_size());
  if (!plan_.clock) return;
  const uint64_t on_cpu_ns = counts[*plan_.clock];
  if (on_cpu_ns != PMUD_UNKNOWN_COUNT) call.on_cpu_ns = on_cpu_ns;
}

void SampleBatch::AddValues(const Hit& hit) {
  const size_t max_batch_bytes = blob_bytes_ + kMaxSampleBytes;
  size_t index = 0;
  for (const pb::Field& field : ProbeOf(hit.header.probe).fields()) {
    Value& value = values_.emplace_back();
    // A field that the plan knows to be missing at this site has nothing in its register.
    if (field.missing().empty()) {
      const bool is_unknown = (hit.values->unknown & (uint64_t{1} << index)) != 0;
      value = ToValue(hit.values->slots[index], is_unknown);
    }
    if (value.is_known() && IsBlob(field)) {
      std::string* blob = index < hit.blobs.size() ? &hit.blobs[index] : nullptr;
      AttachBlob(blob, max_batch_bytes, value);
    }
    ++index;
  }
}

// The number of a string, buffer or array is its length, with a flag that says if it was cut. If
// fewer bytes than that are here, some were lost on the way or there is no room for them.
void SampleBatch::AttachBlob(std::string* blob, size_t max_batch_bytes, Value& value) {
  if (blob != nullptr && blob_bytes_ + blob->size() <= max_batch_bytes) {
    value.blob = blobs_.emplace_back(std::move(*blob));
    blob_bytes_ += value.blob.size();
  }
  if ((value.number & PMUD_BLOB_CUT) != 0) value.state = pb::VALUE_CUT;
  const uint64_t expected_bytes = value.number % PMUD_BLOB_CUT;
  if (value.blob.size() != expected_bytes) value = {pb::VALUE_NO_ROOM};
}

void SampleBatch::EndStack(pb::StackEnd end) {
  Entry& entry = entries_.back();
  const size_t first = entry.frames_end;
  if (first < frames_.size())
    frames_[first] = frame_table_.FirstFrameOf(entry.header.probe, frames_[first]);
  entry.frames_end = frames_.size();
  entry.stack_end = end;
}

void SampleBatch::Describe(const HitHeader& header) {
  sample_.time_ns = header.time_ns;
  sample_.probe = header.probe;
  sample_.pid = header.pid;
  sample_.tid = header.tid;
  sample_.cpu = header.cpu;
  sample_.comm = {header.comm.data(), strnlen(header.comm.data(), header.comm.size())};
  // A probe may sit a little after the place that the user named. Samples show that place.
  const uint32_t moved_by = plan_.instrumentation.sites[header.probe].action.moved_by;
  sample_.address = header.pc == 0 ? 0 : header.pc - moved_by;
}

void SampleBatch::MoveTo(TraceEncoder& encoder) {
  const size_t counter_count = plan_.header.counters_size();
  Position& next = next_to_move_;
  while (next.entry < entries_.size()) {
    if (encoder.full()) return;
    const Entry& entry = entries_[next.entry];
    const size_t field_count = ProbeOf(entry.header.probe).fields_size();
    Describe(entry.header);
    sample_.count = entry.count;
    sample_.counters = std::span(counts_).subspan(next.entry * counter_count, counter_count);
    sample_.frames = std::span(frames_).subspan(next.frame, entry.frames_end - next.frame);
    sample_.stack_end = entry.stack_end;
    sample_.values = std::span(values_).subspan(next.value, field_count);
    sample_.call = entry.call;
    sample_.aggregate = entry.aggregate;
    encoder.Add(sample_);
    ++next.entry;
    next.frame = entry.frames_end;
    next.value += field_count;
  }
  Clear();
}

void SampleBatch::Clear() {
  entries_.clear();
  counts_.clear();
  frames_.clear();
  values_.clear();
  if (!blobs_.empty()) blobs_.clear();
  blob_bytes_ = 0;
  next_to_move_ = {};
}

}  // namespace pmud
