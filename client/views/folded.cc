// A line for each stack, outermost frame first, and its count or --sum: what flame graph tools
// read.
#include <algorithm>
#include <cmath>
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

  // The format has only whole numbers from 0.
  static uint64_t Weight(const Sum& sum) {
    const __int128_t whole = sum.is_real ? std::llround(sum.real) : sum.integer;
    return static_cast<uint64_t>(std::clamp<__int128_t>(whole, 0, UINT64_MAX));
  }

  void End(const pb::Summary* summary) override {
    std::map<std::string, uint64_t> lines;
    for (const Row* sorted : SortedRows()) {
      const Row& row = *sorted;
      std::string line;
      if (options().by.comm) line += Segment(row.thread->comm);
      if (options().by.pid) line += Segment(std::to_string(row.thread->pid));
      for (const std::string& value : *row.values) line += Segment(value);
      const std::string& stack = row.stack->stack;
      line +=
          stack.empty() ? Segment(header().probes(static_cast<int>(row.probe)).function()) : stack;
      line.back() = ' ';
      lines[line] += options().sum.empty() ? row.count : Weight(row.sum);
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
