#include "client/gate/recorded_calls.h"

#include <algorithm>
#include <random>

#include "client/views/parts/json_parts.h"
#include "client/views/parts/value_text.h"
#include "client/views/totals/totals_view.h"

namespace pmud {
namespace {

// Keeps a bounded, random part of any number of values, in their order. Taking every second one
// would go wrong for a program that alternates between two kinds of call.
class ThinnedValues {
 public:
  void Add(double value, std::mt19937_64& random) {
    constexpr size_t kMaxValues = size_t{1} << 18;
    if (keep_one_in_ > 1 && random() % keep_one_in_ != 0) return;
    values_.push_back(value);
    if (values_.size() < kMaxValues) return;
    std::erase_if(values_, [&](double) { return random() % 2 == 0; });
    keep_one_in_ *= 2;
  }

  std::vector<double> Take() { return std::move(values_); }

 private:
  std::vector<double> values_;
  uint64_t keep_one_in_ = 1;
};

class CallCollector final : public TotalsView {
 public:
  CallCollector(const ViewOptions& options, std::vector<ValueSource> sources, Output& output,
                RecordedCalls& calls)
      : TotalsView(options, output), sources_(std::move(sources)), calls_(calls) {}

 private:
  std::string RenderValue(const pb::Field& field, const Value& value) const override {
    return JsonValue(field, value);
  }

  std::optional<uint64_t> ValueOf(const Sample& sample, const ValueSource& source) const {
    if (source.empty()) return sample.call.duration_ns;
    const auto& names = header().counters();
    const auto found = std::ranges::find(names, source);
    return found == names.end() ? std::nullopt : sample.counters[found - names.begin()];
  }

  void OnAdded(const Row& row, const Sample& sample) override {
    if (sample.aggregate) calls_.has_only_totals = true;
    if (!sample.call.has_returned()) return;
    std::vector<ThinnedValues>& lists = values_[&row];
    lists.resize(sources_.size());
    for (size_t i = 0; i < sources_.size(); ++i) {
      const std::optional<uint64_t> value = ValueOf(sample, sources_[i]);
      if (value) lists[i].Add(static_cast<double>(*value), random_);
    }
  }

  std::vector<RecordedCalls::Label> LabelsOf(const Row& row) const {
    const GroupBy& by = options().by;
    std::vector<RecordedCalls::Label> labels;
    for (const Label& label : ThreadLabelsOf(row)) labels.emplace_back(label.key, label.json);
    if (by.caller) labels.emplace_back("caller", JsonString(row.stack->caller));
    for (size_t i = 0; i < by.values.size(); ++i)
      labels.emplace_back(by.values[i], (*row.values)[i]);
    return labels;
  }

  void End(const pb::Summary* summary) override {
    calls_.header = header();
    calls_.lacks_hits =
        summary == nullptr || summary->lost() > 0 || !summary->failed_hosts().empty();
    for (const Row* row : SortedRows()) {
      const SampleTotals& totals = row->totals;
      RecordedCalls::Row& out = calls_.rows.emplace_back();
      out = {.probe = row->probe, .labels = LabelsOf(*row), .count = totals.count};
      out.returned = header().has_returns() ? totals.durations.count() : totals.count;
      if (totals.sum.unknown_hits == 0)
        out.sum = totals.sum.real + static_cast<double>(totals.sum.integer);
      for (ThinnedValues& list : values_[row]) out.values.push_back(list.Take());
      out.values.resize(sources_.size());
    }
  }

  const std::vector<ValueSource> sources_;
  RecordedCalls& calls_;
  boost::unordered_flat_map<const Row*, std::vector<ThinnedValues>> values_;
  // The seed is fixed, so that two recordings always get the same verdict.
  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

}  // namespace

std::unique_ptr<View> MakeCallCollector(ViewOptions options, std::vector<ValueSource> sources,
                                        Output& output, RecordedCalls& calls) {
  options.by.stack = false;
  options.format = {};
  options.slowest = 0;
  return std::make_unique<CallCollector>(options, std::move(sources), output, calls);
}

}  // namespace pmud
