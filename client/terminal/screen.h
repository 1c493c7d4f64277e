// The whole terminal, for a view that is drawn again and again and that takes keys. ncurses does
// the work, and only screen.cc sees it.
//
//   PMUD_ASSIGN(auto screen, Screen::Open());
//   // Whenever one of screen->wake_fds() is readable:
//   while (const std::optional<Key> key = screen->TakeKey()) Obey(*key);
//   screen->Draw(lines);
//
// The terminal is given back as it was when the Screen is destroyed, at Ctrl-Z, and at a signal
// that ends the process. There can be only one Screen at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

struct Key {
  enum class Kind {
    kText,
    kFunction,
    kUp,
    kDown,
    kLeft,
    kRight,
    kPageUp,
    kPageDown,
    kHome,
    kEnd,
    kEnter,
    kEscape,
    kBackspace,
    kRedraw,  // The screen has been resized, or has come back after Ctrl-Z.
    kHangup,  // The terminal is gone.
  };

  Kind kind = Kind::kText;
  std::string text;  // For kText, one character.
  int number = 0;    // For kFunction.

  // Whether it is one of these ASCII characters.
  bool IsAnyOf(std::string_view characters) const {
    return text.size() == 1 && characters.find(text) != std::string_view::npos;
  }
  bool IsFunction(int wanted) const { return kind == Kind::kFunction && number == wanted; }
};

struct ScreenLine {
  // It must have been through Printable, but may have the styles of Output::Styled. If it is too
  // wide, its end gives way to "...".
  std::string text;
  // A bar is in reverse video, over the whole width.
  bool is_bar = false;
  // So many columns at its start are scrolled out of sight.
  size_t scrolled = 0;
};

class Screen {
 public:
  // Whether stdout is a terminal that can be drawn on, and this process is in its foreground.
  static bool IsAvailable();
  static Result<std::unique_ptr<Screen>> Open();
  ~Screen();

  size_t width() const;
  size_t height() const;
  void Draw(const std::vector<ScreenLine>& lines);

  std::vector<int> wake_fds() const;
  // It never waits for a key. It also handles a resize and Ctrl-Z, and so may stop the process.
  std::optional<Key> TakeKey();

 private:
  struct State;

  explicit Screen(std::unique_ptr<State> state);
  void Enter();
  void Leave();
  void FitToTerminal();
  // Returns whether the screen must be drawn again.
  bool HandleSignals();

  std::unique_ptr<State> state_;
};

// Whether this process may use the terminal, without being stopped for it as a background job.
bool IsInForeground(int terminal);

}  // namespace pmud
