// The table of totals, drawn again at each tick. Where the output is no terminal, one follows
// another.
#include <cmath>

#include "client/views/totals/stat_text.h"
#include "client/views/totals/stat_views.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// A line that is too long is cut off, not wrapped, so that the count of lines holds.
constexpr std::string_view kBeginScreen = "\x1b[H\x1b[J\x1b[?7l";
constexpr std::string_view kEndScreen = "\x1b[?7h";

class TopView final : public StatTextView {
 public:
  using StatTextView::StatTextView;

  void OnNotice(std::string_view notice) override {
    StatTextView::OnNotice(notice);
    last_notice_ = Printable(notice) + '\n';
  }

  void Tick() override {
    const uint64_t now_ns = NowNs();
    const uint64_t since_ns = std::exchange(ticked_ns_, now_ns);
    const double seconds =
        static_cast<double>(now_ns - (since_ns != 0 ? since_ns : header().start_time_ns())) /
        kNsPerSecond;
    std::vector<Row*> rows = SortedRows();
    Column rates{true, {"now/s"}};
    for (Row* row : rows) {
      rates.cells.push_back(WithCommas(std::llround(
          static_cast<double>(row->count - std::exchange(row->count_at_tick, row->count)) /
          seconds)));
    }
    const std::optional<size_t> height = output().TerminalRows();
    rows.resize(std::min(rows.size(), height.value_or(SIZE_MAX)));
    rates.cells.resize(rows.size() + 1);
    std::vector<Column> columns = Columns(rows);
    columns.insert(columns.begin() + 1, rates);

    const std::string title = fmt::format("{} in {}. Ctrl-C stops.\n", Counted(samples(), "sample"),
                                          FormatDuration(now_ns - header().start_time_ns()));
    if (!height) return output().Write(title + Report(rows, columns));
    const std::string screen = title + last_notice_ + '\n' + Report(rows, columns);
    size_t end = 0;
    for (size_t line = 1; line < *height && end < screen.size(); ++line)
      end = screen.find('\n', end) + 1;
    output().Write(fmt::format("{}{}{}", kBeginScreen, screen.substr(0, end), kEndScreen));
  }

 private:
  void End(const pb::Summary* summary) override {
    if (ticked_ns_ != 0 && output().TerminalRows())
      output().Write(fmt::format("{}{}", kBeginScreen, kEndScreen));
    StatTextView::End(summary);
  }

  uint64_t ticked_ns_ = 0;
  std::string last_notice_;
};

}  // namespace

std::unique_ptr<View> MakeTopView(const ViewOptions& options, Output& output) {
  return std::make_unique<TopView>(options, output);
}

}  // namespace pmud
