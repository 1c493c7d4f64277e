// A line for each stack, outermost frame first, and its count: what flame graph tools read.
#include <algorithm>
#include <map>

#include "client/views/totals_view.h"
#include "common/text.h"

namespace pmud {
namespace {

std::string Segment(std::string_view name) {
  std::string text = Printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return text + ';';
}

class FoldedView final : public TotalsView {
 public:
  using TotalsView::TotalsView;

 private:
  std::string RenderStack(const ShownStack& stack) const override {
    if (stack.frames.empty()) return {};
    std::string text = stack.is_complete() ? "" : "[cut];";
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
      text += Segment(FunctionOrModule(*frame));
    }
    return text;
  }

  void End(const pb::Summary* summary) override {
    std::map<std::string, uint64_t> lines;
    for (const Row& row : SortedRows()) {
      std::string line;
      if (options().by.comm) line += Segment(row.thread->comm);
      if (options().by.pid) line += Segment(std::to_string(row.thread->pid));
      const std::string& stack = row.stack->stack;
      line +=
          stack.empty() ? Segment(header().probes(static_cast<int>(row.probe)).function()) : stack;
      line.back() = ' ';
      lines[line] += row.count;
    }
    for (const auto& [line, count] : lines) output().Write(fmt::format("{}{}\n", line, count));
    Say(SummaryLine(summary));
  }
};

}  // namespace

std::unique_ptr<View> MakeFoldedView(const ViewOptions& options, Output& output) {
  return std::make_unique<FoldedView>(options, output);
}

}  // namespace pmud
