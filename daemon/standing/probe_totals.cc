#include "daemon/standing/probe_totals.h"

#include <fmt/core.h>

#include <optional>
#include <string_view>

#include "common/clock.h"
#include "trace/contents.h"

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

// The histogram's buckets end at the powers of two from about 1 us to about 34 s.
constexpr uint64_t kFirstBucketNs = uint64_t{1} << 10;
constexpr uint64_t kLastBucketNs = uint64_t{1} << 35;

// Returns the index of the sample's value of this name, if it has one that is known.
std::optional<int> FindKnownValue(const pb::Probe& probe, const Sample& sample,
                                  const std::string& name) {
  for (int i = 0; i < std::ssize(sample.values); ++i) {
    if (probe.fields(i).name() == name && sample.values[i].is_known()) return i;
  }
  return std::nullopt;
}

// A label has few values, so of contents it has only the text, the variant or the type.
std::string ContentsAsLabel(const Contents::Node& node) {
  const pb::Field::Form form = node.type->form();
  if (!node.value.is_known()) return std::string(kUnknown);
  if (form == pb::Field::FORM_TYPED) return ContentsAsLabel(node.children[0]);
  if (node.type->kind() == pb::Field::KIND_STRING) return Utf8Of(node).substr(0, kMaxLabelBytes);
  return node.type->label().empty() ? std::string(kOther) : node.type->label();
}

std::string ValueAsLabel(const pb::Field& field, const Value& value) {
  if (HasContents(field)) return ContentsAsLabel(ReadContents(field, value).root);
  if (IsBlob(field)) return std::string(value.blob.substr(0, kMaxLabelBytes));
  for (const pb::Enumerator& enumerator : field.enumerators()) {
    if (static_cast<uint64_t>(enumerator.value()) == value.number) return enumerator.name();
  }
  switch (field.kind()) {
    case pb::Field::KIND_HEX:
      return fmt::format("{:#x}", value.number);
    case pb::Field::KIND_FLOAT:
      return fmt::format("{}", FloatOf(field, value.number));
    case pb::Field::KIND_SIGNED:
      return std::to_string(static_cast<int64_t>(value.number));
    default:
      return std::to_string(value.number);
  }
}

// `key` is an entry of the config's `by`.
std::string KeyAsLabel(const std::string& key, const pb::Probe& probe, const Sample& sample) {
  if (key == "comm") return sample.thread->comm;
  const std::optional<int> field = FindKnownValue(probe, sample, key);
  if (!field) return std::string(kUnknown);
  return ValueAsLabel(probe.fields(*field), sample.values[*field]);
}

std::string Seconds(uint64_t ns) {
  return fmt::format("{}.{:09}", ns / kNsPerSecond, ns % kNsPerSecond);
}

void WriteDurations(const std::string& labels, const SampleTotals& totals, Exposition& out) {
  const Histogram& durations = totals.durations;
  for (uint64_t end_ns = kFirstBucketNs; end_ns <= kLastBucketNs; end_ns *= 2) {
    out.Add(kDurations, labels + Label("le", Seconds(end_ns)), durations.CountBelow(end_ns),
            "_bucket");
  }
  out.Add(kDurations, labels + Label("le", "+Inf"), durations.count(), "_bucket");
  out.Add(kDurations, labels, Seconds(totals.call.duration_ns), "_sum");
  out.Add(kDurations, labels, durations.count(), "_count");
}

}  // namespace

SampleTotals& ProbeTotals::SeriesOf(const std::string& labels) {
  if (series_.size() < config_.max_series || series_.contains(labels)) return series_[labels];
  std::string other = Label("function", kOther);
  for (const std::string& key : config_.by) other += Label(key, kOther);
  return series_[other];
}

void ProbeTotals::Declare(const pb::Header& header) {
  for (int i = 0; i < header.counters_size(); ++i) counter_of_event_[header.counters(i)] = i;

  if (!config_.by.empty()) return;
  // If not every function can have a series, the room is left for those that are called.
  if (static_cast<uint64_t>(header.probes_size()) > config_.max_series) return;
  for (const pb::Probe& probe : header.probes()) SeriesOf(Label("function", probe.function()));
}

std::string ProbeTotals::LabelsOf(const pb::Probe& probe, const Sample& sample) const {
  std::string labels = Label("function", probe.function());
  for (const std::string& key : config_.by) labels += Label(key, KeyAsLabel(key, probe, sample));
  return labels;
}

void ProbeTotals::Add(const pb::Header& header, const Sample& sample) {
  const pb::Probe& probe = header.probes(static_cast<int>(sample.probe));
  SampleTotals& totals = SeriesOf(LabelsOf(probe, sample));
  totals.Add(header, sample);
  totals.sum.Add(header, sample, FindKnownValue(probe, sample, config_.sum));
}

// A counter may be unknown in some calls, so each total comes with the number of calls it covers.
void ProbeTotals::WriteCounters(const std::string& labels, const SampleTotals& totals,
                                Exposition& out) const {
  for (const auto& [event, index] : counter_of_event_) {
    const CounterTotal& counter = totals.counters[index];
    if (counter.known_hits == 0) continue;
    out.Add(kCounts, labels + Label("event", event), counter.total);
    out.Add(kCounted, labels + Label("event", event), counter.known_hits);
  }
}

void ProbeTotals::Write(Exposition& out) const {
  for (const auto& [own_labels, totals] : series_) {
    const std::string labels = Label("probe", config_.name) + shared_labels_ + own_labels;
    out.Add(kCalls, labels, totals.count);
    if (!config_.sum.empty()) {
      const long double sum = static_cast<long double>(totals.sum.integer) + totals.sum.wide_real;
      out.Add(kSum, labels, fmt::format("{}", static_cast<double>(sum)));
    }
    if (config_.returns) {
      WriteDurations(labels, totals, out);
      WriteCounters(labels, totals, out);
    }
  }
}

}  // namespace pmud
