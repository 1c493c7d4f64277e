// --format json for totals: writes one JSON object for each row, on a line of its own.
#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/time_of_day.h"
#include "client/views/parts/value_text.h"
#include "client/views/totals/stat_views.h"
#include "client/views/totals/totals_view.h"

namespace pmud {
namespace {

void AddSum(const SampleTotals& totals, JsonBuilder& json) {
  // JSON has no infinity and no NaN.
  json.Key("sum").Raw(totals.has_finite_sum() ? SumText(totals.sum) : "null");
  if (totals.sum.unknown_hits > 0) json.Key("not_in_sum").Number(totals.sum.unknown_hits);
}

void AddEndings(const SampleTotals& totals, JsonBuilder& json) {
  json.Key("ended").BeginObject();
  json.Key("return").Number(totals.durations.count());
  for (const auto& [ending, count] : totals.not_returned)
    json.Key(EndingName(ending)).Number(count);
  json.EndObject();
  const bool some_were_in_progress = totals.not_returned.contains(pb::ENDING_PENDING) ||
                                     totals.not_returned.contains(pb::ENDING_EXIT);
  if (some_were_in_progress)
    json.Key("age_ns").BeginObject().Key("max").Number(totals.max_age_ns).EndObject();
}

void AddDurations(const SampleTotals& totals, JsonBuilder& json) {
  const Histogram& durations = totals.durations;
  if (durations.count() == 0) {
    json.Key("duration_ns").Null();
    return;
  }
  json.Key("duration_ns").BeginObject();
  json.Key("min").Number(durations.min_ns());
  json.Key("p50").Number(durations.Percentile(50));
  json.Key("p99").Number(durations.Percentile(99));
  json.Key("max").Number(durations.max_ns());
  json.Key("total").Number(totals.call.duration_ns);
  json.EndObject();

  json.Key("histogram").BeginArray();
  for (const Histogram::Bar& bar : durations.Bars()) {
    json.BeginObject();
    json.Key("from_ns").Number(bar.from_ns);
    json.Key("to_ns").Number(bar.to_ns);
    json.Key("count").Number(bar.count);
    json.EndObject();
  }
  json.EndArray();
}

class StatJsonView final : public TotalsView {
 public:
  using TotalsView::TotalsView;

 private:
  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  // No JSON ends with this. It keeps a value that was cut apart from a whole one that looks alike.
  static constexpr char kCutMark = '~';

  std::string RenderValue(const pb::Field& field, const Value& value) const override {
    std::string json = JsonValue(field, value);
    if (IsValueCut(field, value)) json += kCutMark;
    return json;
  }

  const SampleJsonWriter& writer() {
    if (!writer_) writer_.emplace(header(), options().time_of_day);
    return *writer_;
  }

  std::string RenderCall(const Sample& sample) override {
    std::string line;
    writer().BeginSample("slowest", sample, JsonThread(*sample.thread), line);
    line += JsonWhy(sample);
    if (shows_stacks()) line += RenderedStack(*sample.stack);
    return line + "}\n";
  }

  void AddKey(const Row& row, JsonBuilder& json) const {
    const GroupBy& by = options().by;
    json.Key("key").BeginObject();
    if (by.caller) json.Key("caller").TextOrNull(row.stack->caller);
    for (const Label& label : ThreadLabelsOf(row)) json.Key(label.key).Raw(label.json);
    std::vector<std::string_view> cut_names;
    for (size_t i = 0; i < by.values.size(); ++i) {
      std::string_view value = (*row.values)[i];
      if (value.ends_with(kCutMark)) {
        value.remove_suffix(1);
        cut_names.push_back(by.values[i]);
      }
      json.Key(by.values[i]).Raw(value);
    }
    json.EndObject();
    if (cut_names.empty()) return;
    json.Key("cut").BeginArray();
    for (const std::string_view name : cut_names) json.Text(name);
    json.EndArray();
  }

  void AddInterval(const TimeRange& range, JsonBuilder& json) const {
    json.Key("from_ns").Number(range.from_ns);
    json.Key("to_ns").Number(range.to_ns);
    if (!options().time_of_day) return;
    json.Key("from_time_of_day").Text(TimestampText(header(), range.from_ns));
    json.Key("to_time_of_day").Text(TimestampText(header(), range.to_ns));
  }

  // Returns the members that a row has in common with a single sample.
  std::string MeasureMembers(const SampleTotals& totals) {
    const CounterValues counters = totals.CompleteCounters();
    const uint64_t returned = totals.durations.count();
    std::string members;
    if (returned > 0) writer().AppendTimeSplit(totals.call, returned, counters, members);
    writer().AppendCounters(counters, members);
    return members;
  }

  std::string LineOf(const Row& row) {
    JsonBuilder json;
    json.BeginObject();
    json.Key("type").Text("stat");
    if (interval()) AddInterval(*interval(), json);
    json.Members(JsonProbe(header().probes(static_cast<int>(row.probe))));
    AddKey(row, json);
    json.Key("count").Number(row.totals.count);
    if (!options().sum.empty()) AddSum(row.totals, json);
    if (header().has_returns()) {
      AddEndings(row.totals, json);
      AddDurations(row.totals, json);
    }
    json.Members(MeasureMembers(row.totals));
    json.Members(JsonWhy(row));
    json.Members(row.stack->stack);
    return json.EndObject().Line();
  }

  void WriteRows() override {
    for (const Row* row : SortedRows()) output().Write(LineOf(*row));
  }

  void End(const pb::Summary* summary) override {
    WriteRemainingRows(summary);
    for (const std::string& line : SlowestCalls()) output().Write(line);
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }

  std::optional<SampleJsonWriter> writer_;
};

}  // namespace

std::unique_ptr<View> MakeStatJsonView(const ViewOptions& options, Output& output) {
  return std::make_unique<StatJsonView>(options, output);
}

}  // namespace pmud
