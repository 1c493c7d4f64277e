// `stat -i` and `replay -i` as text: one long table, in which each interval has its rows. The
// columns keep their places from one interval to the next, so that a change stands out.
#include <fmt/format.h>

#include "client/views/parts/time_of_day.h"
#include "client/views/totals/stat_text.h"
#include "client/views/totals/stat_views.h"
#include "common/clock.h"

namespace pmud {
namespace {

class IntervalsView final : public StatTextView {
 public:
  using StatTextView::StatTextView;

 private:
  // Without --time-of-day, it counts from the start of the trace, as --from and --to do.
  std::string TimeCell(uint64_t time_ns) const {
    const int decimals = options().interval_ns % kNsPerMs == 0 ? 3 : 6;
    if (options().time_of_day) return TimeOfDayText(header(), time_ns, decimals);
    const auto since_start_ns = static_cast<int64_t>(time_ns - FirstTimeNs(header()));
    return fmt::format("{:.{}f}s", static_cast<double>(since_start_ns) / kNsPerSecond, decimals);
  }

  Column TimeColumn(const char* heading, uint64_t time_ns, size_t rows) const {
    Column column{.is_number = true, .cells = std::vector(rows + 1, TimeCell(time_ns))};
    column.cells.front() = heading;
    return column;
  }

  // A column never gets narrower. Its heading is padded to hold the width.
  void KeepWidths(std::vector<Column>& columns) {
    constexpr size_t kUsualNumberWidth = 6;
    constexpr size_t kMaxKeptWidth = 64;
    for (Column& column : columns) {
      std::string& heading = column.cells.front();
      size_t& width = widths_[heading];
      if (column.is_number) width = std::max(width, kUsualNumberWidth);
      for (const std::string& cell : column.cells) {
        if (cell.size() <= kMaxKeptWidth) width = std::max(width, cell.size());
      }
      heading = column.is_number ? fmt::format("{:>{}}", heading, width)
                                 : fmt::format("{:<{}}", heading, width);
    }
  }

  void WriteRows() override {
    const std::vector<Row*> rows = SortedRows();
    std::vector<Column> columns =
        rows.empty() ? std::vector{Column{.cells = {"", "no hits"}}} : Columns(rows);
    const size_t height = std::max<size_t>(rows.size(), 1);
    columns.insert(columns.begin(), {TimeColumn("from", interval()->from_ns, height),
                                     TimeColumn("to", interval()->to_ns, height)});
    KeepWidths(columns);
    const std::vector<std::string> lines = TableLines(columns);
    if (rows.empty()) {
      output().Write(output().Styled(Style::kFaint, lines[1]) + '\n');
      return;
    }

    const bool is_new_heading = lines[0] != heading_;
    const bool stands_apart = is_new_heading || rows.size() > 1 || had_several_rows_;
    if (stands_apart && !heading_.empty()) output().Write("\n");
    if (is_new_heading) output().Write(output().Styled(Style::kStrong, lines[0]) + '\n');
    for (size_t i = 0; i < rows.size(); ++i)
      output().Write(lines[i + 1] + '\n' + rows[i]->stack->stack);
    heading_ = lines[0];
    had_several_rows_ = rows.size() > 1;
  }

  void End(const pb::Summary* summary) override {
    WriteRemainingRows(summary);
    output().Write('\n' + SlowestCallsText());
    output().Write(output().Styled(Style::kStrong, SummaryLine(summary)) + '\n');
  }

  std::map<std::string, size_t> widths_;  // The key is the column's heading.
  std::string heading_;                   // The line that was last written above the rows.
  bool had_several_rows_ = false;
};

}  // namespace

std::unique_ptr<View> MakeIntervalsView(const ViewOptions& options, Output& output) {
  return std::make_unique<IntervalsView>(options, output);
}

}  // namespace pmud
