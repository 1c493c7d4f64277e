// `pmuclient top`: draws the table of totals again at each tick. If the output is not a terminal,
// each table follows the one before.
#include <cmath>

#include "client/views/parts/time_of_day.h"
#include "client/views/totals/stat_text.h"
#include "client/views/totals/stat_views.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// These clear the screen and turn off line wrapping, and then turn it on again. A wrapped line
// would take two rows, and push the top of the table off the screen.
constexpr std::string_view kBeginScreen = "\x1b[H\x1b[J\x1b[?7l";
constexpr std::string_view kEndScreen = "\x1b[?7h";

// The screen's last row stays empty, because a line end there would scroll it.
std::string_view FitToScreen(std::string_view text, size_t height) {
  size_t end = 0;
  for (size_t line = 1; line < height && end < text.size(); ++line) end = text.find('\n', end) + 1;
  return text.substr(0, end);
}

class TopView final : public StatTextView {
 public:
  using StatTextView::StatTextView;

  void OnNotice(std::string_view notice) override {
    StatTextView::OnNotice(notice);
    last_notice_ = Printable(notice) + '\n';
  }

  void Tick(const TickReport& tick) override {
    const uint64_t now_ns = tick.time_ns;
    std::vector<Row*> rows = SortedRows();
    Column rates = TakeRates(rows, now_ns);
    const std::optional<size_t> height = output().TerminalRows();
    rows.resize(std::min(rows.size(), height.value_or(SIZE_MAX)));
    rates.cells.resize(rows.size() + 1);
    std::vector<Column> columns = Columns(rows);
    columns.insert(columns.begin() + 1, rates);

    std::string title = fmt::format("{} in {}. Ctrl-C stops.\n", Counted(samples(), "sample"),
                                    FormatDuration(now_ns - header().start_time_ns()));
    if (options().time_of_day) title = TimeOfDayText(header(), now_ns, 3) + "  " + title;
    if (!height) {
      output().Write(title + Report(rows, columns));
      return;
    }
    const std::string screen = title + last_notice_ + '\n' + Report(rows, columns);
    output().Write(fmt::format("{}{}{}", kBeginScreen, FitToScreen(screen, *height), kEndScreen));
  }

 private:
  // Returns each row's hits a second since the last tick, and starts the next interval.
  Column TakeRates(const std::vector<Row*>& rows, uint64_t now_ns) {
    const uint64_t since_ns = ticked_ns_ != 0 ? ticked_ns_ : header().start_time_ns();
    ticked_ns_ = now_ns;
    const double seconds = static_cast<double>(now_ns - since_ns) / kNsPerSecond;
    Column rates{.is_number = true, .cells = {"now/s"}};
    for (Row* row : rows) {
      const uint64_t new_hits = row->totals.count - row->count_at_tick;
      row->count_at_tick = row->totals.count;
      rates.cells.push_back(WithCommas(std::llround(static_cast<double>(new_hits) / seconds)));
    }
    return rates;
  }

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
