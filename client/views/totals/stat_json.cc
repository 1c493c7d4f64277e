// Totals, as one JSON object a row.
#include <cmath>

#include "client/views/parts/json_parts.h"
#include "client/views/parts/value_text.h"
#include "client/views/totals/stat_views.h"
#include "client/views/totals/totals_view.h"

namespace pmud {
namespace {

class StatJsonView final : public TotalsView {
 public:
  using TotalsView::TotalsView;

 private:
  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  std::string RenderValue(const pb::Field& field, const Value& value) const override {
    return JsonValue(field, value);
  }

  const JsonWriter& writer() { return writer_ ? *writer_ : writer_.emplace(header()); }

  std::string RenderCall(const Sample& sample) override {
    std::string line;
    writer().BeginSample("slowest", sample, JsonThread(*sample.thread), line);
    return line + (shows_stacks() ? RenderedStack(*sample.stack) : "") + "}\n";
  }

  std::string KeyText(const Row& row) const {
    const GroupBy& by = options().by;
    std::string members;
    if (by.caller) members += R"(,"caller":)" + JsonString(row.stack->caller);
    if (by.host) members += R"(,"host":)" + JsonString(row.thread->host);
    if (by.pid) members += fmt::format(R"(,"pid":{})", row.thread->pid);
    if (by.comm) members += R"(,"comm":)" + JsonString(row.thread->comm);
    for (size_t i = 0; i < by.values.size(); ++i)
      members += ',' + JsonKey(by.values[i]) + (*row.values)[i];
    return members.empty() ? members : members.substr(1);
  }

  void AppendCalls(const Row& row, std::string& line) {
    const Histogram& durations = row.durations;
    line += fmt::format(R"(,"ended":{{"return":{})", durations.count());
    for (const auto& [ending, count] : row.not_returned)
      line += fmt::format(R"(,"{}":{})", EndingName(ending), count);
    line += '}';
    if (row.not_returned.contains(pb::ENDING_PENDING) || row.not_returned.contains(pb::ENDING_EXIT))
      line += fmt::format(R"(,"age_ns":{{"max":{}}})", JsonNumber(row.max_age_ns));
    if (durations.count() == 0) {
      line += R"(,"duration_ns":null)";
      return;
    }
    line += fmt::format(
        R"(,"duration_ns":{{"min":{},"p50":{},"p99":{},"max":{},"total":{}}},"histogram":[)",
        durations.min_ns(), durations.Percentile(50), durations.Percentile(99), durations.max_ns(),
        row.call.duration_ns);
    for (const Histogram::Bar& bar : durations.Bars()) {
      line += fmt::format(R"({{"from_ns":{},"to_ns":{},"count":{}}},)", bar.from_ns, bar.to_ns,
                          bar.count);
    }
    line.back() = ']';
    writer().AppendShares(row.call, row.durations.count(), row.counters, line);
  }

  void End(const pb::Summary* summary) override {
    for (const Row* row : SortedRows()) {
      std::string line = fmt::format(R"({{"type":"stat"{},"key":{{{}}},"count":{})",
                                     JsonProbe(header().probes(static_cast<int>(row->probe))),
                                     KeyText(*row), row->count);
      if (!options().sum.empty()) {
        line += R"(,"sum":)" +
                (row->has_sum() && std::isfinite(row->sum.real) ? row->sum.Text() : "null");
        if (row->sum.unknown > 0) line += fmt::format(R"(,"not_in_sum":{})", row->sum.unknown);
      }
      if (header().has_returns()) AppendCalls(*row, line);
      writer().AppendCounters(row->counters, line);
      output().Write(line + row->stack->stack + "}\n");
    }
    for (const std::string& line : SlowestCalls()) output().Write(line);
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }

  std::optional<JsonWriter> writer_;
};

}  // namespace

std::unique_ptr<View> MakeStatJsonView(const ViewOptions& options, Output& output) {
  return std::make_unique<StatJsonView>(options, output);
}

}  // namespace pmud
