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
constexpr size_t kMaxBatchWhyParts = size_t{1} << 14;

// The number of an unknown value is the reason why it is unknown.
void SetValue(uint64_t number, bool is_unknown, Value& value) {
  value.state = pb::VALUE_KNOWN;
  value.number = number;
  value.blob = {};
  if (!is_unknown) return;
  const bool is_valid_reason = number > pb::VALUE_MISSING && number <= pb::ValueState_MAX &&
                               pb::ValueState_IsValid(static_cast<int>(number));
  value = {is_valid_reason ? static_cast<pb::ValueState>(number) : pb::VALUE_MISSING};
}

void SetCall(const CallEnd& end, Call& call) {
  call.ending = static_cast<pb::Ending>(end.how);
  const bool has_returned = call.has_returned();
  call.duration_ns = has_returned ? end.duration_ns : 0;
  call.traps = has_returned ? end.traps : 0;
  call.steps = has_returned ? end.single_steps : 0;
  call.hooks = has_returned ? end.hooks : 0;
  call.tail_caller = end.tail_caller;
  call.goroutine = end.goroutine;
  call.on_cpu_ns.reset();
  call.age_ns.reset();
  if (call.was_in_progress() && end.duration_ns != 0) call.age_ns = end.duration_ns;
}

}  // namespace

SampleBatch::SampleBatch(const TracePlan& plan, FrameTable& frame_table, ContainerNames& containers)
    : plan_(plan), frame_table_(frame_table), containers_(containers) {
  for (const pb::Probe& probe : plan.header.probes()) {
    const ProbeSite& site = plan.instrumentation.sites[probes_.size()];
    probes_.push_back({site.action.moved_by, FieldLayout(probe)});
  }
}

bool SampleBatch::has_room() const {
  return entries_.size() < kMaxSamplesPerPacket && frames_.size() < kMaxBatchFrames &&
         blob_bytes_ < kPacketValueBytes && why_parts_ < kMaxBatchWhyParts;
}

SampleBatch::Entry& SampleBatch::AddEntry(const Entry& entry) {
  if (!containers_.Knows(entry.header.cgroup)) containers_.Want(entry.header.cgroup);
  return entries_.emplace_back(entry);
}

void SampleBatch::AddHit(const Hit& hit) {
  Entry& entry = AddEntry({.header = hit.header});
  if (hit.call_end != nullptr) SetCall(*hit.call_end, entry.call);
  AddCounts(hit.counts, entry.call);
  if (hit.values == nullptr) return;
  const size_t field_count = probes_[hit.header.probe].fields.count;
  values_.resize(values_.size() + field_count);
  ReadValues(hit, std::span(values_).last(field_count));
}

void SampleBatch::EncodeAtOnce(const Hit& hit, pb::StackEnd end, StackName stack_name,
                               TraceEncoder& encoder) {
  Describe(hit.header);
  if (hit.call_end != nullptr) SetCall(*hit.call_end, sample_.call);
  if (!hit.counts.empty()) {
    AddCounts(hit.counts, sample_.call);
    sample_.counters = counts_;
  }
  ShowFirstFrameAs(hit.header.probe, 0);
  sample_.frames = frames_;
  sample_.stack_end = end;
  sample_.stack_name = stack_name;
  const size_t field_count = hit.values != nullptr ? probes_[hit.header.probe].fields.count : 0;
  const std::span<Value> values(sample_values_.data(), field_count);
  if (!values.empty()) ReadValues(hit, values);
  sample_.values = values;
  sample_.count = 1;
  sample_.aggregate.reset();
  sample_.why = nullptr;
  encoder.Add(sample_);
  ClearParts();
}

void SampleBatch::AddGroup(const GroupKey& key, const GroupTotals& totals, uint64_t time_ns) {
  AddEntry({.header = {.time_ns = time_ns,
                       .probe = key.probe,
                       .pid = key.pid,
                       .tid = key.tid,
                       .cgroup = key.cgroup,
                       .comm = key.comm},
            .count = totals.count,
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
  values_.resize(first + probes_[key.probe].fields.count);
  const pmud_program& program = plan_.instrumentation.sites[key.probe].action.program;
  for (int i = 0; i < plan_.instrumentation.settings.key_values; ++i) {
    const size_t field = program.key_values[i];
    SetValue(key.values[i].number, key.values[i].is_unknown, values_.at(first + field));
  }
}

// The clock may be an extra counter, after those that the user asked for.
void SampleBatch::AddCounts(std::span<const __u64> counts, Call& call) {
  counts_.insert(counts_.end(), counts.begin(), counts.begin() + plan_.header.counters_size());
  if (!plan_.clock) return;
  const uint64_t on_cpu_ns = counts[*plan_.clock];
  if (on_cpu_ns != PMUD_UNKNOWN_COUNT) call.on_cpu_ns = on_cpu_ns;
}

inline void SampleBatch::ReadValues(const Hit& hit, std::span<Value> values) {
  const FieldLayout& fields = probes_[hit.header.probe].fields;
  const size_t max_batch_bytes = blob_bytes_ + kMaxSampleBytes;
  for (size_t index = 0; index < values.size(); ++index) {
    const uint64_t bit = uint64_t{1} << index;
    Value& value = values[index];
    // A field that the plan knows to be missing at this site has nothing in its register.
    if (fields.is_always_missing(index)) {
      value = {};
      continue;
    }
    SetValue(hit.values->slots[index], (hit.values->unknown & bit) != 0, value);
    if (fields.is_blob(index) && value.is_known()) {
      std::string* blob = index < hit.blobs.size() ? &hit.blobs[index] : nullptr;
      AttachBlob(blob, max_batch_bytes, value);
    }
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

void SampleBatch::ShowFirstFrameAs(uint32_t probe, size_t first_frame) {
  if (first_frame < frames_.size())
    frames_[first_frame] = frame_table_.FirstFrameOf(probe, frames_[first_frame]);
}

void SampleBatch::EndStack(pb::StackEnd end) {
  Entry& entry = entries_.back();
  const size_t first_frame = entries_.size() > 1 ? entries_[entries_.size() - 2].frames_end : 0;
  ShowFirstFrameAs(entry.header.probe, first_frame);
  entry.frames_end = frames_.size();
  entry.stack_end = end;
}

void SampleBatch::SetWhy(WhyToEncode why) {
  why_parts_ += why.waits.size() + why.profile.size();
  entries_.back().why = &whys_.emplace_back(std::move(why));
}

// The encoder gets every sample that is described, so `sample_` still has the one before.
inline void SampleBatch::Describe(const HitHeader& header) {
  sample_.time_ns = header.time_ns;
  sample_.probe = header.probe;
  sample_.cpu = header.cpu;
  // A probe may sit a little after the place that the user named. Samples show that place.
  sample_.address = header.pc == 0 ? 0 : header.pc - probes_[header.probe].moved_by;

  sample_.repeats_thread = sample_.pid == header.pid && sample_.tid == header.tid &&
                           cgroup_ == header.cgroup &&
                           std::memcmp(comm_.data(), header.comm.data(), comm_.size()) == 0;
  if (sample_.repeats_thread) return;
  sample_.pid = header.pid;
  sample_.tid = header.tid;
  comm_ = header.comm;
  cgroup_ = header.cgroup;
  sample_.container = containers_.Of(header.cgroup);
  sample_.comm = {comm_.data(), strnlen(comm_.data(), comm_.size())};
}

void SampleBatch::MoveTo(TraceEncoder& encoder) {
  const size_t counter_count = plan_.header.counters_size();
  Position& next = next_to_move_;
  while (next.entry < entries_.size()) {
    if (encoder.full()) return;
    const Entry& entry = entries_[next.entry];
    const size_t field_count = probes_[entry.header.probe].fields.count;
    Describe(entry.header);
    sample_.count = entry.count;
    sample_.counters = std::span(counts_).subspan(next.entry * counter_count, counter_count);
    sample_.frames = std::span(frames_).subspan(next.frame, entry.frames_end - next.frame);
    sample_.stack_end = entry.stack_end;
    sample_.stack_name = {};
    sample_.values = std::span(values_).subspan(next.value, field_count);
    sample_.call = entry.call;
    sample_.aggregate = entry.aggregate;
    sample_.why = entry.why;
    encoder.Add(sample_);
    ++next.entry;
    next.frame = entry.frames_end;
    next.value += field_count;
  }
  entries_.clear();
  values_.clear();
  whys_.clear();
  why_parts_ = 0;
  next_to_move_ = {};
  ClearParts();
}

inline void SampleBatch::ClearParts() {
  counts_.clear();
  frames_.clear();
  if (blobs_.empty()) return;
  blobs_.clear();
  blob_bytes_ = 0;
}

}  // namespace pmud
