// Totals, as a table.
#include <algorithm>

#include "client/views/text_parts.h"
#include "client/views/totals_view.h"
#include "common/text.h"

namespace pmud {
namespace {

struct Column {
  bool is_number;
  std::vector<std::string> cells;  // the heading first

  size_t Width() const {
    constexpr size_t kMaxWidth = 64;  // a longer cell pushes only its own line
    size_t width = 0;
    for (const std::string& cell : cells) {
      if (cell.size() <= kMaxWidth) width = std::max(width, cell.size());
    }
    return width;
  }
};

std::vector<std::string> Lines(const std::vector<Column>& columns) {
  std::vector<std::string> lines(columns.front().cells.size());
  for (const Column& column : columns) {
    const size_t width = column.Width();
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string& cell = column.cells[i];
      lines[i] += column.is_number ? fmt::format("{:>{}}  ", cell, width)
                                   : fmt::format("{:<{}}  ", cell, width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

class StatTextView final : public TotalsView {
 public:
  using TotalsView::TotalsView;

 private:
  std::string RenderStack(const ShownStack& stack) const override {
    return StackText(stack, "        ", output()) + '\n';
  }

  std::vector<Column> Columns(const std::vector<Row>& rows) const {
    std::vector<Column> columns;
    const auto add = [&](std::string_view heading, bool is_number, auto cell) {
      Column& column = columns.emplace_back(Column{is_number, {Printable(heading)}});
      for (const Row& row : rows) column.cells.push_back(Printable(cell(row)));
    };
    add("count", true, [](const Row& row) { return WithCommas(row.count); });
    add("share", true, [&](const Row& row) {
      return fmt::format("{:.1f}%",
                         100.0 * static_cast<double>(row.count) / static_cast<double>(samples()));
    });
    for (int i = 0; i < header().counters_size(); ++i) {
      const std::string& event = header().counters(i);
      add(event, true, [&](const Row& row) { return CounterText(event, row.counters[i]); });
    }
    const GroupBy& by = options().by;
    if (by.pid) add("pid", true, [](const Row& row) { return std::to_string(row.thread->pid); });
    if (by.comm) add("comm", false, [](const Row& row) { return row.thread->comm; });
    add("function", false, [&](const Row& row) { return ProbeName(row.probe); });
    if (by.caller) {
      add("caller", false,
          [](const Row& row) { return row.stack->caller.empty() ? "?" : row.stack->caller; });
    }
    return columns;
  }

  void End(const pb::Summary* summary) override {
    const std::vector<Row> rows = SortedRows();
    const std::vector<std::string> lines = Lines(Columns(rows));
    if (!rows.empty()) output().Write(output().Styled(Style::kStrong, lines[0]) + '\n');
    for (size_t i = 0; i < rows.size(); ++i)
      output().Write(lines[i + 1] + '\n' + rows[i].stack->stack);
    if (!rows.empty() && rows.back().stack->stack.empty()) output().Write("\n");
    output().Write(output().Styled(Style::kStrong, SummaryLine(summary)) + '\n');
  }
};

}  // namespace

std::unique_ptr<View> MakeStatTextView(const ViewOptions& options, Output& output) {
  return std::make_unique<StatTextView>(options, output);
}

}  // namespace pmud
