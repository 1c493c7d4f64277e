#include "client/views/top/top_pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "common/text.h"

namespace pmud {
namespace {

using Kind = Key::Kind;

constexpr size_t kColumnsPerStep = 16;

constexpr std::string_view kHelp = R"(Keys
  Up, Down, k, j     Move. So do PgUp, PgDn, Home and End.
  Enter, Right       Open the row, with its histogram, its stacks and --why.
  Left, Right        Scroll an opened row sideways.
  Esc                Go back, or clear the filter.
  s, >, F6           Sort by the next column. < sorts by the one before.
  r, I               Reverse the order.
  /, \, F4           Filter the rows by name.
  Space, p           Pause the screen. The counting goes on.
  n                  Show the notices.
  o                  Show the command's output. There, i types a line to it.
  ?, h, F1           Show this help.
  q, F10             Quit, and print the totals.

Columns
  count, share       The hits or calls since the start, and the row's share.
  now/s              The hits a second in the last interval.
  total, p50, p99    With -r, the calls' time: in all, median, 99th percentile.
  probe              How much of the total is the probes' own time.
  A narrow screen leaves some columns out. An opened row has them all.
)";

void RemoveLastCharacter(std::string& text) {
  const auto continues_character = [](char byte) { return (byte & 0xc0) == 0x80; };
  while (!text.empty() && continues_character(text.back())) text.pop_back();
  if (!text.empty()) text.pop_back();
}

}  // namespace

void TopPages::Obey(const Key& key) {
  if (key.kind == Kind::kHangup) wants_to_quit_ = true;
  if (key.kind == Kind::kRedraw) return;
  if (prompt_) return ObeyInPrompt(key);
  const bool was_obeyed = ObeyAnywhere(key);
  if (was_obeyed) return;
  if (page_ == Page::kTable) {
    ObeyInTable(key);
  } else {
    ObeyInText(key);
  }
}

void TopPages::ObeyInPrompt(const Key& key) {
  if (key.kind == Kind::kText) *prompt_ += key.text;
  if (key.kind == Kind::kBackspace) RemoveLastCharacter(*prompt_);
  if (key.kind == Kind::kEscape) prompt_->clear();
  if (page_ == Page::kTable) table_.Filter(*prompt_);
  if (page_ == Page::kOutput && key.kind == Kind::kEnter) sources_.send_line(*prompt_);
  if (key.kind == Kind::kEnter || key.kind == Kind::kEscape) {
    prompt_.reset();
  } else if (page_ == Page::kTable && (key.kind == Kind::kUp || key.kind == Kind::kDown)) {
    ObeyInTable(key);
  }
}

bool TopPages::ObeyAnywhere(const Key& key) {
  const auto toggle = [this](Page page) { TurnTo(page_ == page ? Page::kTable : page); };
  if (key.IsAnyOf("qQ") || key.IsFunction(10)) {
    wants_to_quit_ = true;
  } else if (key.IsAnyOf(" pZ")) {
    is_paused_ = !is_paused_;
  } else if (key.IsAnyOf("?h") || key.IsFunction(1)) {
    toggle(Page::kHelp);
  } else if (key.IsAnyOf("n")) {
    toggle(Page::kNotices);
  } else if (key.IsAnyOf("o") && sources_.output_text) {
    toggle(Page::kOutput);
  } else {
    return false;
  }
  return true;
}

void TopPages::ObeyInTable(const Key& key) {
  const size_t rows = table_.shown_rows();
  if (const std::optional<size_t> position = Moved(key, Cursor(), rows)) {
    cursor_row_ = *position == 0 ? nullptr : table_.IdAt(*position);
  } else if ((key.kind == Kind::kEnter || key.kind == Kind::kRight) && rows > 0) {
    cursor_row_ = table_.IdAt(Cursor());
    TurnTo(Page::kRow);
  } else if (key.IsAnyOf("s>.<,S") || key.IsFunction(6)) {
    table_.SortByNeighbour(key.IsAnyOf("<,S") ? -1 : 1);
    cursor_row_ = nullptr;
  } else if (key.IsAnyOf("rI")) {
    table_.Reverse();
    cursor_row_ = nullptr;
  } else if (key.IsAnyOf("/\\f") || key.IsFunction(3) || key.IsFunction(4)) {
    prompt_ = table_.filter();
  } else if (key.kind == Kind::kEscape) {
    table_.Filter("");
  }
}

void TopPages::ObeyInText(const Key& key) {
  const size_t last_first_line = Text().size() - std::min(Text().size(), body_height_);
  const size_t first_line = std::min(first_line_, last_first_line);
  if (const std::optional<size_t> line = Moved(key, first_line, last_first_line + 1)) {
    const bool keeps_to_end = page_ == Page::kOutput && *line == last_first_line;
    first_line_ = keeps_to_end ? SIZE_MAX : *line;
  } else if (key.kind == Kind::kRight) {
    const auto goes_on = [&](const std::string& text) {
      return text.size() > first_column_ + width_;
    };
    if (std::ranges::any_of(Text(), goes_on)) first_column_ += kColumnsPerStep;
  } else if (key.kind == Kind::kLeft && first_column_ > 0) {
    first_column_ -= kColumnsPerStep;
  } else if (page_ == Page::kOutput && key.IsAnyOf("i")) {
    prompt_ = "";
  } else if (key.kind != Kind::kText || page_ == Page::kHelp) {
    TurnTo(Page::kTable);
  }
}

std::optional<size_t> TopPages::Moved(const Key& key, size_t position, size_t count) const {
  const size_t last = std::max<size_t>(count, 1) - 1;
  if (key.kind == Kind::kUp || key.IsAnyOf("k")) return position - std::min<size_t>(position, 1);
  if (key.kind == Kind::kDown || key.IsAnyOf("j")) return std::min(position + 1, last);
  if (key.kind == Kind::kPageUp) return position - std::min(position, body_height_);
  if (key.kind == Kind::kPageDown) return std::min(position + body_height_, last);
  if (key.kind == Kind::kHome || key.IsAnyOf("g")) return 0;
  if (key.kind == Kind::kEnd || key.IsAnyOf("G")) return last;
  return std::nullopt;
}

void TopPages::TurnTo(Page page) {
  page_ = page;
  first_line_ = page == Page::kOutput ? SIZE_MAX : 0;
  first_column_ = 0;
  Refresh();
}

size_t TopPages::Cursor() const {
  const size_t position = table_.PositionOf(cursor_row_);
  return position < table_.shown_rows() ? position : 0;
}

const std::vector<std::string>& TopPages::Text() {
  if (text_) return *text_;
  std::string text(kHelp);
  if (page_ == Page::kRow) text = sources_.row_text(cursor_row_, width_);
  if (page_ == Page::kNotices) text = sources_.notices_text(width_);
  if (page_ == Page::kOutput) text = sources_.output_text();
  text_.emplace();
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) text_->push_back(line);
  return *text_;
}

std::vector<ScreenLine> TopPages::TableBody() {
  const size_t cursor = Cursor();
  const size_t rows = table_.shown_rows();
  first_row_ = std::min({first_row_, cursor, rows - std::min(rows, body_height_)});
  if (cursor >= first_row_ + body_height_) first_row_ = cursor + 1 - body_height_;

  std::vector<ScreenLine> body;
  for (std::string& line : table_.Lines(first_row_, body_height_, width_))
    body.push_back({.text = std::move(line)});
  body.front().text = "\x1b[1m" + body.front().text;
  if (rows > 0) {
    body[1 + cursor - first_row_].is_bar = true;
  } else {
    body.push_back({table_.all_rows() == 0 ? "There are no hits yet." : "No row has that text."});
  }
  return body;
}

std::vector<ScreenLine> TopPages::TextBody() {
  const std::vector<std::string>& text = Text();
  const size_t first = std::min(first_line_, text.size() - std::min(text.size(), body_height_));
  std::vector<ScreenLine> body;
  for (size_t i = first; i < std::min(text.size(), first + body_height_); ++i)
    body.push_back({.text = text[i], .scrolled = first_column_});
  return body;
}

std::string TopPages::StateLine() {
  std::string line = is_paused_ ? "PAUSED. " : "";
  if (page_ != Page::kTable) {
    const size_t lines = Text().size();
    if (lines <= body_height_) return line;
    const size_t first = std::min(first_line_, lines - body_height_);
    return line + fmt::format("Lines {} to {} of {}", first + 1, first + body_height_, lines);
  }
  if (table_.shown_rows() > 0)
    line +=
        fmt::format("Row {} of {}, ", WithCommas(Cursor() + 1), WithCommas(table_.shown_rows()));
  line += "sorted by " + table_.sorted_by();
  if (!table_.filter().empty())
    line +=
        fmt::format(", filter \"{}\" on {}", table_.filter(), Counted(table_.all_rows(), "row"));
  return line;
}

std::string TopPages::KeysLine() const {
  if (prompt_) {
    const char* question = page_ == Page::kTable ? "Filter" : "To the command";
    return fmt::format("{}: {}_   Enter done  Esc cancel", question, *prompt_);
  }
  if (page_ == Page::kOutput)
    return "q quit  Esc back  arrows scroll  i type a line to the command";
  if (page_ != Page::kTable) return "q quit  Esc back  arrows scroll  Space pause  ? help";
  return fmt::format("q quit  ? help  s sort  r reverse  / filter  Space pause  Enter open{}",
                     sources_.output_text ? "  o output" : "");
}

std::vector<ScreenLine> TopPages::Lines(size_t width, size_t height) {
  if (width != width_) Refresh();
  width_ = width;
  const bool is_table = page_ == Page::kTable;
  // On a very low screen, the rows matter more than the lines around them.
  constexpr size_t kMinFramedHeight = 7;
  const bool is_framed = height >= kMinFramedHeight;
  const bool has_remark = is_framed && is_table && !remark_.empty();
  const size_t other_lines = (is_framed ? 3 : 0) + (has_remark ? 1 : 0) + (is_table ? 1 : 0);
  body_height_ = std::max(height, other_lines + 1) - other_lines;

  std::vector<ScreenLine> lines = is_table ? TableBody() : TextBody();
  if (!is_framed) return lines;
  if (has_remark) lines.insert(lines.begin(), {remark_});
  lines.insert(lines.begin(), {{title_}, {StateLine()}});
  lines.resize(height - 1);
  lines.push_back({.text = KeysLine(), .is_bar = true});
  return lines;
}

}  // namespace pmud
