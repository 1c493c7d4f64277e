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

Call ToCall(const CallEnd& end) {
  Call call{.ending = static_cast<pb::Ending>(end.how), .tail_caller = end.tail_caller};
  if (call.has_returned()) {
    call.duration_ns = end.duration_ns;
    call.traps = end.traps;
    call.steps = end.single_steps;
    call.hooks = end.hooks;
  }
  if (call.was_in_progress() && end.duration_ns != 0) call.age_ns = end.duration_ns;
  return call;
}

}  // namespace

bool SampleBatch::has_room() const {
  return entries_.size() < kMaxSamplesPerPacket && frames_.size() < kMaxBatchFrames &&
         blob_bytes_ < kPacketValueBytes;
}

void SampleBatch::AddHit(const Hit& hit) {
  Entry& entry = entries_.emplace_back(Entry{.header = hit.header, .frames_end = frames_.size()});
  if (hit.call_end != nullptr) entry.call = ToCall(*hit.call_end);
  AddCounts(hit.counts);
  if (hit.values != nullptr) AddValues(hit);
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
  AddCounts(totals.counters);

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
void SampleBatch::AddCounts(std::span<const __u64> counts) {
  counts_.insert(counts_.end(), counts.begin(), counts.begin() + plan_.header.counters_size());
  if (!plan_.clock) return;
  const uint64_t on_cpu_ns = counts[*plan_.clock];
  if (on_cpu_ns != PMUD_UNKNOWN_COUNT) entries_.back().call.on_cpu_ns = on_cpu_ns;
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
  entries_.back().frames_end = frames_.size();
  entries_.back().stack_end = end;
}

// A probe may sit a little after the place that the user named. Samples show that place.
uint64_t SampleBatch::AddressOf(const HitHeader& header) const {
  if (header.pc == 0) return 0;
  return header.pc - plan_.instrumentation.sites[header.probe].action.moved_by;
}

void SampleBatch::MoveTo(TraceEncoder& encoder) {
  const size_t counter_count = plan_.header.counters_size();
  Position& next = next_to_move_;
  while (next.entry < entries_.size()) {
    if (encoder.full()) return;
    const Entry& entry = entries_[next.entry];
    const HitHeader& header = entry.header;
    const size_t field_count = ProbeOf(header.probe).fields_size();
    encoder.Add({.time_ns = header.time_ns,
                 .probe = header.probe,
                 .pid = header.pid,
                 .tid = header.tid,
                 .cpu = header.cpu,
                 .comm = {header.comm.data(), strnlen(header.comm.data(), header.comm.size())},
                 .address = AddressOf(header),
                 .count = entry.count,
                 .counters = std::span(counts_).subspan(next.entry * counter_count, counter_count),
                 .frames = std::span(frames_).subspan(next.frame, entry.frames_end - next.frame),
                 .stack_end = entry.stack_end,
                 .values = std::span(values_).subspan(next.value, field_count),
                 .call = entry.call,
                 .aggregate = entry.aggregate});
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
  blobs_.clear();
  blob_bytes_ = 0;
  next_to_move_ = {};
}

}  // namespace pmud
