// What `top` shows on its screen, and what each key does. There is the table, and there are pages
// of text: an opened row, the help, the notices and the command's output.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/terminal/screen.h"
#include "client/views/top/top_table.h"

namespace pmud {

class TopPages {
 public:
  // Where the pages get their content. Text has line ends, and has been through Printable.
  struct Sources {
    std::function<std::string(TopTable::RowId row, size_t width)> row_text;
    std::function<std::string(size_t width)> notices_text;
    // These two are null unless there is a command that would share the terminal.
    std::function<std::string()> output_text;
    std::function<void(const std::string& line)> send_line;
  };

  explicit TopPages(Sources sources) : sources_(std::move(sources)) {}

  // The owner keeps these up to date, unless the user has paused. `remark` is the latest notice.
  TopTable& table() { return table_; }
  void SetTitle(std::string title) { title_ = std::move(title); }
  void SetRemark(std::string remark) { remark_ = std::move(remark); }
  // Makes the present page ask its source again.
  void Refresh() { text_.reset(); }

  void Obey(const Key& key);
  bool is_paused() const { return is_paused_; }
  bool wants_to_quit() const { return wants_to_quit_; }
  bool shows_output() const { return page_ == Page::kOutput; }

  std::vector<ScreenLine> Lines(size_t width, size_t height);

 private:
  enum class Page { kTable, kRow, kHelp, kNotices, kOutput };

  void ObeyInPrompt(const Key& key);
  bool ObeyAnywhere(const Key& key);
  void ObeyInTable(const Key& key);
  void ObeyInText(const Key& key);
  // Returns where a key that moves leads from `position`, among `count` places.
  std::optional<size_t> Moved(const Key& key, size_t position, size_t count) const;
  void TurnTo(Page page);
  size_t Cursor() const;

  const std::vector<std::string>& Text();
  std::vector<ScreenLine> TableBody();
  std::vector<ScreenLine> TextBody();
  std::string StateLine();
  std::string KeysLine() const;

  const Sources sources_;
  TopTable table_;
  std::string title_;
  std::string remark_;
  Page page_ = Page::kTable;
  bool is_paused_ = false;
  bool wants_to_quit_ = false;
  // It is set while the user types a filter, or a line for the command.
  std::optional<std::string> prompt_;

  // The cursor stays with a row as the order changes. Until it is moved, it is null, for the first.
  TopTable::RowId cursor_row_ = nullptr;
  size_t first_row_ = 0;

  std::optional<std::vector<std::string>> text_;
  size_t first_line_ = 0;  // SIZE_MAX keeps to the end of a text that grows.
  size_t first_column_ = 0;

  // As they were at the last drawing.
  size_t width_ = 0;
  size_t body_height_ = 1;
};

}  // namespace pmud
