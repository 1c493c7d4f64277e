#include "daemon/session/sample_batch.h"

#include <cstring>

namespace pmud {
namespace {

static_assert(PMUD_UNKNOWN_COUNT == kUnknownCount);
static_assert(int{PMUD_VALUE_MISSING} == pb::VALUE_MISSING &&
              int{PMUD_VALUE_DIVISION_BY_ZERO} == pb::VALUE_DIVISION_BY_ZERO);
static_assert(int{PMUD_ENDED_UNWOUND} == pb::ENDING_UNWOUND &&
              int{PMUD_ENDED_PENDING} == pb::ENDING_PENDING);

static_assert(kMaxProbes < uint64_t{1} << (32 - PMUD_BUCKET_BITS));

constexpr size_t kMaxFrames = size_t{1} << 20;

Value ToValue(uint64_t slot, bool is_unknown) {
  if (!is_unknown) return {pb::VALUE_KNOWN, slot};
  return {slot > pb::VALUE_MISSING && slot <= pb::ValueState_MAX ? static_cast<pb::ValueState>(slot)
                                                                 : pb::VALUE_MISSING};
}

std::optional<uint32_t> ToTailCaller(uint32_t probe_plus_one) {
  return probe_plus_one == 0 ? std::nullopt : std::optional(probe_plus_one - 1);
}

Call ToCall(const pmud_ending& ending) {
  Call call{.ending = static_cast<pb::Ending>(ending.ended),
            .tail_caller = ToTailCaller(ending.tail_caller_plus_one)};
  if (call.has_returned()) {
    call.duration_ns = ending.duration_ns;
    call.traps = ending.weights % PMUD_STEP;
    call.steps = ending.weights / PMUD_STEP;
  }
  if (call.was_in_progress() && ending.duration_ns != 0) call.age_ns = ending.duration_ns;
  return call;
}

}  // namespace

bool SampleBatch::has_room() const {
  return entries_.size() < kMaxSamplesPerPacket && frames_.size() < kMaxFrames &&
         blob_bytes_ < kPacketValueBytes;
}

void SampleBatch::AddCounts(const __u64* counts) {
  counts_.insert(counts_.end(), counts, counts + plan_.header.counters_size());
  Call& call = entries_.back().call;
  if (plan_.clock && counts[*plan_.clock] != PMUD_UNKNOWN_COUNT)
    call.on_cpu_ns = counts[*plan_.clock];
}

void SampleBatch::AddValues(const RawHit& hit) {
  const auto& fields = ProbeOf(hit.head.probe).fields();
  const size_t most_bytes = blob_bytes_ + kMaxSampleBytes;
  for (size_t i = 0; i < static_cast<size_t>(fields.size()); ++i) {
    Value& value =
        values_.emplace_back(ToValue(hit.values->slots[i], (hit.values->unknown >> i & 1) != 0));
    const pb::Field& field = fields[static_cast<int>(i)];
    if (!field.missing().empty()) value = {};
    if (!value.is_known() || !IsBlob(field)) continue;
    if (i < hit.blobs.size() && blob_bytes_ + hit.blobs[i].size() <= most_bytes)
      value.blob = blobs_.emplace_back(std::move(hit.blobs[i]));
    blob_bytes_ += value.blob.size();
    if ((value.number & PMUD_BLOB_CUT) != 0) value.state = pb::VALUE_CUT;
    if (value.blob.size() != value.number % PMUD_BLOB_CUT) value = {pb::VALUE_NO_ROOM};
  }
}

void SampleBatch::AddHit(const RawHit& hit) {
  Entry& entry = entries_.emplace_back(Entry{hit.head, 1, frames_.size()});
  if (hit.ending != nullptr) entry.call = ToCall(*hit.ending);
  AddCounts(hit.counts.data());
  if (hit.values != nullptr) AddValues(hit);
}

void SampleBatch::AddGroup(const Group& group, uint64_t time_ns) {
  const auto& [key, totals] = group;
  Entry& entry = entries_.emplace_back(Entry{
      {.time_ns = time_ns, .pid = key.pid, .probe = key.probe}, totals.count, frames_.size()});
  std::memcpy(entry.head.comm, key.comm, sizeof key.comm);
  entry.call = {.duration_ns = totals.duration_ns,
                .traps = totals.count + totals.more_traps,
                .steps = totals.steps,
                .tail_caller = ToTailCaller(key.duration_bucket >> PMUD_BUCKET_BITS)};
  entry.aggregate = {plan_.header.has_returns() ? ~totals.inverted_min_ns : 0, totals.max_ns,
                     static_cast<int64_t>(totals.sum)};
  AddCounts(totals.counters);

  const size_t first = values_.size();
  values_.resize(first + ProbeOf(key.probe).fields_size());
  for (int i = 0; i < plan_.instrumentation.settings.key_values; ++i) {
    values_.at(first + plan_.instrumentation.sites[key.probe].action.program.key_values[i]) =
        ToValue(key.values[i], key.unknown[i] != 0);
  }
}

void SampleBatch::EndStack(pb::StackEnd end) {
  entries_.back().frames_end = frames_.size();
  entries_.back().stack_end = end;
}

bool SampleBatch::MoveTo(TraceEncoder& encoder) {
  const size_t counter_count = plan_.header.counters_size();
  for (; moved_.entry < entries_.size(); ++moved_.entry) {
    if (encoder.full()) return false;
    const Entry& entry = entries_[moved_.entry];
    const pmud_hit& head = entry.head;
    const size_t field_count = ProbeOf(head.probe).fields_size();
    encoder.Add(
        {.time_ns = head.time_ns,
         .probe = head.probe,
         .pid = head.pid,
         .tid = head.tid,
         .cpu = static_cast<uint32_t>(head.cpu),
         .comm = {head.comm, strnlen(head.comm, sizeof head.comm)},
         .address =
             head.pc == 0 ? 0 : head.pc - plan_.instrumentation.sites[head.probe].action.moved_by,
         .count = entry.count,
         .counters = std::span(counts_).subspan(moved_.entry * counter_count, counter_count),
         .frames = std::span(frames_).subspan(moved_.frame, entry.frames_end - moved_.frame),
         .stack_end = entry.stack_end,
         .values = std::span(values_).subspan(moved_.value, field_count),
         .call = entry.call,
         .aggregate = entry.aggregate});
    moved_.frame = entry.frames_end;
    moved_.value += field_count;
  }
  entries_.clear();
  counts_.clear();
  frames_.clear();
  values_.clear();
  blobs_.clear();
  blob_bytes_ = 0;
  moved_ = {};
  return true;
}

}  // namespace pmud
