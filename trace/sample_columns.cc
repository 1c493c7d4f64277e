#include "trace/sample_columns.h"

#include <algorithm>
#include <array>

namespace pmud {
namespace {

// Appends a field of any type that is stored as a length and then bytes.
void AppendField(std::string& message, int number, std::string_view content) {
  using Output = google::protobuf::io::CodedOutputStream;
  using Format = google::protobuf::internal::WireFormatLite;
  std::array<uint8_t, 16> start{};
  uint8_t* end = Format::WriteTagToArray(number, Format::WIRETYPE_LENGTH_DELIMITED, start.data());
  end = Output::WriteVarint64ToArray(content.size(), end);
  message.append(start.data(), end);
  message.append(content);
}

void MoveColumn(std::string& message, int number, PackedColumn& column) {
  if (!column.empty()) AppendField(message, number, column.bytes());
  column.Clear();
}

}  // namespace

// Add is inlined for every column, and would be slower with this in it.
[[gnu::noinline]] void PackedColumn::Reserve(size_t values) {
  constexpr size_t kMaxVarintBytes = 10;
  const size_t used = bytes().size();
  const size_t needed = used + (values + 1) * kMaxVarintBytes;
  if (needed <= bytes_.size()) return;
  bytes_.resize(std::max(needed, 2 * bytes_.size()));
  next_ = &bytes_[used];
  full_at_ = &bytes_[bytes_.size() - kMaxVarintBytes];
}

[[gnu::noinline]] void PackedColumn::AddRepeated(uint64_t value, size_t times) {
  Reserve(times);
  if (value < kSmallestOfTwoBytes) {
    next_ = std::fill_n(next_, times, static_cast<uint8_t>(value));
    return;
  }
  for (size_t i = 0; i < times; ++i) next_ = Write(value, next_);
}

void SampleColumns::AddBlob(std::string_view blob) {
  AppendField(blobs_, pb::Samples::kBlobsFieldNumber, blob);
}

void SampleColumns::AddAggregate(const pb::Aggregate& aggregate) {
  AppendField(aggregates_, pb::Samples::kAggregatesFieldNumber, aggregate.SerializeAsString());
}

void SampleColumns::AddWhy(const pb::Why& why) {
  AppendField(whys_, pb::Samples::kWhysFieldNumber, why.SerializeAsString());
}

void SampleColumns::MoveTo(std::string& batch) {
  using pb::Samples;
  message_.clear();
  MoveColumn(message_, Samples::kTimeDeltaNsFieldNumber, time_delta_ns);
  MoveColumn(message_, Samples::kProbeFieldNumber, probe);
  MoveColumn(message_, Samples::kThreadFieldNumber, thread);
  MoveColumn(message_, Samples::kCpuFieldNumber, cpu);
  MoveColumn(message_, Samples::kAddressDeltaFieldNumber, address_delta);
  MoveColumn(message_, Samples::kStackFieldNumber, stack);
  for (PackedColumn& counter : counters) {
    std::string inner;
    MoveColumn(inner, pb::CounterColumn::kValuePlusOneFieldNumber, counter);
    AppendField(message_, Samples::kCountersFieldNumber, inner);
  }
  MoveColumn(message_, Samples::kCountFieldNumber, count);
  MoveColumn(message_, Samples::kValueStatesFieldNumber, value_states);
  MoveColumn(message_, Samples::kNumbersFieldNumber, numbers);
  message_.append(blobs_);
  blobs_.clear();
  MoveColumn(message_, Samples::kEndingFieldNumber, ending);
  MoveColumn(message_, Samples::kDurationNsFieldNumber, duration_ns);
  MoveColumn(message_, Samples::kOnCpuNsPlusOneFieldNumber, on_cpu_ns_plus_one);
  MoveColumn(message_, Samples::kTrapsFieldNumber, traps);
  MoveColumn(message_, Samples::kStepsFieldNumber, steps);
  message_.append(aggregates_);
  aggregates_.clear();
  MoveColumn(message_, Samples::kAgeNsPlusOneFieldNumber, age_ns_plus_one);
  MoveColumn(message_, Samples::kTailCallerPlusOneFieldNumber, tail_caller_plus_one);
  MoveColumn(message_, Samples::kHooksFieldNumber, hooks);
  MoveColumn(message_, Samples::kGoroutineFieldNumber, goroutine);
  message_.append(whys_);
  whys_.clear();
  AppendField(batch, pb::Batch::kSamplesFieldNumber, message_);
}

}  // namespace pmud
