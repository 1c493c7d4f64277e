// `pmuclient top` on a terminal. This view owns the screen, and gives top_pages.h its content. When
// the trace ends, it gives the terminal back and prints the totals as `stat` does.
#include <unistd.h>

#include <boost/unordered/unordered_map.hpp>

#include "client/terminal/command_terminal.h"
#include "client/views/top/page_text.h"
#include "client/views/top/running_totals.h"
#include "client/views/top/top_pages.h"
#include "client/views/top/top_view.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxListedRows = 100'000;
constexpr size_t kMaxListedStacks = 100;
// A command that floods its output gets the screen drawn no more often than this.
constexpr uint64_t kOutputRedrawNs = 50 * kNsPerMs;

class TopScreenView final : public RunningTotalsView {
 public:
  TopScreenView(const ViewOptions& options, Output& output)
      : RunningTotalsView(options, output), command_(options.command_terminal), pages_(Sources()) {}
  ~TopScreenView() override { Close(); }

  void OnNotice(std::string_view notice) override {
    notices_.emplace_back(notice);
    const std::string remark = fmt::format("n: {}", Printable(notice));
    pages_.SetRemark(output().Styled(Style::kWarning, remark));
    needs_drawing_ = true;
    if (!screen_ || isatty(STDERR_FILENO) != 1) SayNewNotices();
  }

  void Tick(const TickReport& tick) override {
    last_tick_ = tick;
    const std::vector<Row*> rows = SortedRows();
    MeasureRates(tick.time_ns);
    if (!pages_.is_paused()) ShowRows(rows);
  }

  // The screen opens here and not sooner, so that what was said while attaching stays in view.
  ViewNeeds Attend() override {
    if (!screen_ && !has_ended_) Open();
    const bool has_output = command_ && command_->Relay();
    if (has_output && pages_.shows_output() && !pages_.is_paused()) has_unseen_output_ = true;
    if (screen_) ObeyKeysAndDraw();

    ViewNeeds needs{.wants_stop = pages_.wants_to_quit()};
    if (screen_) needs.fds = screen_->wake_fds();
    if (command_) std::ranges::copy(command_->wake_fds(), std::back_inserter(needs.fds));
    if (screen_ && has_unseen_output_) needs.timeout_ms = kOutputRedrawNs / kNsPerMs;
    return needs;
  }

  Result<> status() const override { return status_; }

 private:
  struct StackTotal {
    uint64_t count = 0;
    uint64_t duration_ns = 0;
  };
  using StackTotals = boost::unordered_map<std::string, StackTotal>;

  TopPages::Sources Sources() {
    TopPages::Sources sources{
        .row_text = [this](TopTable::RowId row, size_t width) { return RowText(row, width); },
        .notices_text = [this](size_t width) { return NoticesText(notices_, width); }};
    if (!command_) return sources;
    sources.output_text = [this] { return CommandOutputText(command_->held_output()); };
    sources.send_line = [this](const std::string& line) { command_->Type(line + '\n'); };
    return sources;
  }

  void OnAdded(const Row& row, const Sample& sample) override {
    if (!options().opens_to_stacks || !shows_stacks()) return;
    StackTotal& total = stacks_[&row][RenderedStack(*sample.stack)];
    total.count += sample.count;
    total.duration_ns += sample.call.duration_ns;
  }

  void Open() {
    Result<std::unique_ptr<Screen>> screen = Screen::Open();
    if (!screen.ok()) {
      status_ = screen.error();
      has_ended_ = true;
      return;
    }
    screen_ = *std::move(screen);
    last_tick_.time_ns = header().start_time_ns();
    ShowRows({});
  }

  void Close() {
    has_ended_ = true;
    screen_.reset();
    if (command_) command_->Release();
    SayNewNotices();
  }

  void SayNewNotices() {
    while (said_notices_ < notices_.size()) Say(notices_[said_notices_++]);
  }

  void ObeyKeysAndDraw() {
    while (const std::optional<Key> key = screen_->TakeKey()) {
      const bool was_paused = pages_.is_paused();
      pages_.Obey(*key);
      if (was_paused && !pages_.is_paused()) ShowRows(SortedRows());
      if (key->kind == Key::Kind::kRedraw && command_) command_->CopySize();
      needs_drawing_ = true;
    }
    if (has_unseen_output_ && NowNs() - drawn_ns_ >= kOutputRedrawNs) {
      has_unseen_output_ = false;
      pages_.Refresh();
      needs_drawing_ = true;
    }
    if (!needs_drawing_) return;
    screen_->Draw(pages_.Lines(screen_->width(), screen_->height()));
    needs_drawing_ = false;
    drawn_ns_ = NowNs();
  }

  // The column by which SortedRows sorts.
  std::string NaturalOrder() const {
    if (!options().sum.empty()) return Printable("sum(" + options().sum + ')');
    return header().has_returns() ? "total" : "count";
  }

  void ShowRows(std::vector<Row*> rows) {
    std::string title = ProgressText(last_tick_);
    if (rows.size() > kMaxListedRows) {
      title += fmt::format(". Only the largest of {} are listed", Counted(rows.size(), "row"));
      rows.resize(kMaxListedRows);
    }
    pages_.SetTitle(output().Styled(last_tick_.lost > 0 ? Style::kWarning : Style::kStrong, title));
    pages_.table().Update(ColumnsWithRates(rows), {rows.begin(), rows.end()}, NaturalOrder());
    pages_.Refresh();
    needs_drawing_ = true;
  }

  std::string RowText(TopTable::RowId id, size_t width) const {
    const Row& row = *static_cast<const Row*>(id);
    std::string text = WrappedText(Printable(ProbeName(row.probe)), width);
    // Only SortedRows hands out rows, and they are not const.
    text += CellsText(ColumnsWithRates({const_cast<Row*>(&row)}), width) + '\n';
    if (row.totals.durations.count() > 0) text += HistogramText(row) + '\n';
    const std::string why = WhyTextOf(row, "");
    if (!why.empty()) text += why + '\n';
    return text + StacksText(row);
  }

  std::string StacksText(const Row& row) const {
    if (!row.stack->stack.empty()) return row.stack->stack;
    const auto found = stacks_.find(&row);
    if (found == stacks_.end()) return "To see stacks here, start top with --max-stack 127.\n";

    std::vector<const StackTotals::value_type*> stacks;
    for (const auto& stack : found->second) stacks.push_back(&stack);
    std::ranges::sort(stacks, [](const auto* a, const auto* b) {
      return std::tie(b->second.duration_ns, b->second.count, a->first) <
             std::tie(a->second.duration_ns, a->second.count, b->first);
    });
    std::string text;
    for (size_t i = 0; i < std::min(stacks.size(), kMaxListedStacks); ++i) {
      const std::string heading =
          fmt::format("stack {} of {}: {}", i + 1, WithCommas(stacks.size()),
                      StackTotalText(stacks[i]->second, row));
      text += output().Styled(Style::kStrong, heading) + '\n' + stacks[i]->first;
    }
    return text;
  }

  std::string StackTotalText(const StackTotal& total, const Row& row) const {
    if (!header().has_returns()) {
      return fmt::format("{}, {}", Counted(total.count, "hit"),
                         Percentage(total.count, row.totals.count));
    }
    return fmt::format("{} in {}, {} of the time", Counted(total.count, "call"),
                       FormatDuration(total.duration_ns),
                       Percentage(total.duration_ns, row.totals.call.duration_ns));
  }

  void End(const pb::Summary* summary) override {
    Close();
    RunningTotalsView::End(summary);
  }

  std::shared_ptr<CommandTerminal> command_;  // It may be null.
  TopPages pages_;
  std::unique_ptr<Screen> screen_;
  Result<> status_ = Ok{};
  bool has_ended_ = false;
  bool needs_drawing_ = false;
  bool has_unseen_output_ = false;
  uint64_t drawn_ns_ = 0;

  TickReport last_tick_;
  // For each row, its stacks as they are printed.
  boost::unordered_map<const Row*, StackTotals> stacks_;
  std::vector<std::string> notices_;
  size_t said_notices_ = 0;
};

}  // namespace

std::unique_ptr<View> MakeTopView(const ViewOptions& options, Output& output) {
  if (options.has_screen) return std::make_unique<TopScreenView>(options, output);
  return std::make_unique<RunningTotalsView>(options, output);
}

}  // namespace pmud
