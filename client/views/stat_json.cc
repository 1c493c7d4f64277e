// Totals, as one JSON object a row.
#include "client/views/json_parts.h"
#include "client/views/totals_view.h"

namespace pmud {
namespace {

class StatJsonView final : public TotalsView {
 public:
  using TotalsView::TotalsView;

 private:
  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  std::string KeyText(const Row& row) const {
    const GroupBy& by = options().by;
    std::string members;
    if (by.caller) members += R"(,"caller":)" + JsonString(row.stack->caller);
    if (by.pid) members += fmt::format(R"(,"pid":{})", row.thread->pid);
    if (by.comm) members += R"(,"comm":)" + JsonString(row.thread->comm);
    return members.empty() ? members : members.substr(1);
  }

  void End(const pb::Summary* summary) override {
    const std::vector<std::string> counters = JsonCounterNames(header());
    for (const Row& row : SortedRows()) {
      std::string line = fmt::format(R"({{"type":"stat"{},"key":{{{}}},"count":{})",
                                     JsonProbe(header().probes(static_cast<int>(row.probe))),
                                     KeyText(row), row.count);
      AppendJsonCounters(counters, row.counters, line);
      output().Write(line + row.stack->stack + "}\n");
    }
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }
};

}  // namespace

std::unique_ptr<View> MakeStatJsonView(const ViewOptions& options, Output& output) {
  return std::make_unique<StatJsonView>(options, output);
}

}  // namespace pmud
