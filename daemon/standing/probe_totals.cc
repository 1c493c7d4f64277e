#include "daemon/standing/probe_totals.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "common/clock.h"

namespace pmud {
namespace {

constexpr Metric kCalls{"pmud_calls_total", "counter", "Calls of a standing probe's function."};
constexpr Metric kDurations{"pmud_call_duration_seconds", "histogram",
                            "Durations of the calls that returned."};
constexpr Metric kCounts{"pmud_call_events_total", "counter",
                         "What an event counted within calls."};
constexpr Metric kCounted{"pmud_counted_calls_total", "counter",
                          "The calls that pmud_call_events_total covers."};
constexpr Metric kSum{"pmud_value_total", "counter", "The sum of a captured value."};

constexpr std::string_view kUnknown = "(unknown)";
constexpr std::string_view kOther = "(other)";

struct Captured {
  const pb::Field& field;
  const Value& value;

  long double Number() const {
    if (field.kind() == pb::Field::KIND_SIGNED) return static_cast<int64_t>(value.number);
    if (field.kind() != pb::Field::KIND_FLOAT) return value.number;
    return field.bytes() == sizeof(float)
               ? std::bit_cast<float>(static_cast<uint32_t>(value.number))
               : std::bit_cast<double>(value.number);
  }

  std::string Text() const {
    if (IsBlob(field)) return std::string(value.blob.substr(0, kMaxLabelBytes));
    for (const pb::Enumerator& enumerator : field.enumerators()) {
      if (static_cast<uint64_t>(enumerator.value()) == value.number) return enumerator.name();
    }
    if (field.kind() == pb::Field::KIND_HEX) return fmt::format("{:#x}", value.number);
    return field.kind() == pb::Field::KIND_FLOAT ? fmt::format("{}", static_cast<double>(Number()))
                                                 : fmt::format("{:.0f}", Number());
  }
};

std::optional<Captured> Find(const pb::Probe& probe, const Sample& sample,
                             const std::string& name) {
  for (size_t i = 0; i < sample.values.size(); ++i) {
    const pb::Field& field = probe.fields(static_cast<int>(i));
    if (field.name() == name && sample.values[i].is_known())
      return Captured{field, sample.values[i]};
  }
  return std::nullopt;
}

std::string Seconds(uint64_t ns) {
  return fmt::format("{}.{:09}", ns / kNsPerSecond, ns % kNsPerSecond);
}

}  // namespace

ProbeTotals::Series& ProbeTotals::SeriesOf(const std::string& labels) {
  if (series_.size() < config_.max_series || series_.contains(labels)) return series_[labels];
  std::string other = Label("function", kOther);
  for (const std::string& key : config_.by) other += Label(key, kOther);
  return series_[other];
}

void ProbeTotals::Declare(const pb::Header& header) {
  // Of many functions, those that are called should get the room.
  if (!config_.by.empty() || static_cast<uint64_t>(header.probes_size()) > config_.max_series)
    return;
  for (const pb::Probe& probe : header.probes()) SeriesOf(Label("function", probe.function()));
}

std::string ProbeTotals::LabelsOf(const pb::Probe& probe, const Sample& sample) const {
  std::string labels = Label("function", probe.function());
  for (const std::string& key : config_.by) {
    const std::optional<Captured> captured = Find(probe, sample, key);
    labels += Label(key, key == "comm" ? sample.thread->comm
                                       : (captured ? captured->Text() : std::string(kUnknown)));
  }
  return labels;
}

void ProbeTotals::Add(const pb::Header& header, const Sample& sample) {
  const pb::Probe& probe = header.probes(static_cast<int>(sample.probe));
  Series& series = SeriesOf(LabelsOf(probe, sample));
  series.calls += sample.count;
  if (sample.aggregate) {
    series.sum += sample.aggregate->sum;
  } else if (const std::optional<Captured> captured = Find(probe, sample, config_.sum)) {
    series.sum += captured->Number();
  }
  if (!config_.returns || !sample.call.has_returned()) return;
  const uint64_t one_ns = sample.aggregate ? sample.aggregate->min_ns : sample.call.duration_ns;
  series.returns[std::min<size_t>(std::bit_width(one_ns >> kFirstBucketBits), kBuckets)] +=
      sample.count;
  series.duration_ns += sample.call.duration_ns;
  for (int i = 0; i < header.counters_size(); ++i) {
    if (!sample.counters[i]) continue;
    Counter& counter = series.counters[header.counters(i)];
    counter.total += *sample.counters[i];
    counter.calls += sample.count;
  }
}

void ProbeTotals::WriteDurations(const std::string& labels, const Series& series, Exposition& out) {
  uint64_t returns = 0;
  for (size_t i = 0; i <= kBuckets; ++i) {
    returns += series.returns[i];
    out.Add(kDurations,
            labels + Label("le",
                           i == kBuckets ? "+Inf" : Seconds(uint64_t{1} << (kFirstBucketBits + i))),
            returns, "_bucket");
  }
  out.Add(kDurations, labels, Seconds(series.duration_ns), "_sum");
  out.Add(kDurations, labels, returns, "_count");
}

void ProbeTotals::Write(Exposition& out) const {
  for (const auto& [own_labels, series] : series_) {
    const std::string labels = Label("probe", config_.name) + own_labels;
    out.Add(kCalls, labels, series.calls);
    if (!config_.sum.empty())
      out.Add(kSum, labels, fmt::format("{}", static_cast<double>(series.sum)));
    if (config_.returns) WriteDurations(labels, series, out);
    for (const auto& [event, counter] : series.counters) {
      out.Add(kCounts, labels + Label("event", event), counter.total);
      out.Add(kCounted, labels + Label("event", event), counter.calls);
    }
  }
}

}  // namespace pmud
