#include "client/terminal/screen.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <cwchar>
#include <map>

#include "client/terminal/rescue.h"
#include "common/os/fd.h"
#include "common/os/portable.h"
#include "common/os/signals.h"
#include "common/text.h"

// Otherwise it has macros with such names as move and erase.
#define NCURSES_NOMACROS 1
#include <curses.h>
#include <termcap.h>

namespace pmud {
namespace {

constexpr wint_t kEscapeCharacter = 0x1b;
constexpr std::wstring_view kCutMark = L"...";
// How long to wait for the rest of a key's sequence, before taking an escape for the Esc key.
constexpr int kEscapeDelayMs = 50;

struct StyledCharacter {
  wchar_t code = 0;
  attr_t style = A_NORMAL;
  size_t width = 1;
};

// `code` is the parameter of a "select graphic rendition" sequence. Colour pair N + 1 has colour N.
attr_t StyleOfCode(int code) {
  constexpr int kFirstColour = 30;
  if (code == 1) return A_BOLD;
  if (code == 2) return A_DIM;
  const bool is_colour = code >= kFirstColour && code <= kFirstColour + COLOR_WHITE;
  return is_colour ? COLOR_PAIR(code - kFirstColour + 1) : A_NORMAL;
}

// No escape or control character gets through this, so no text can command the terminal.
std::vector<StyledCharacter> CharactersOfLine(std::string_view text) {
  std::vector<StyledCharacter> characters;
  attr_t style = A_NORMAL;
  while (!text.empty()) {
    const size_t style_end = text.starts_with("\x1b[") ? text.find('m') : std::string_view::npos;
    if (style_end != std::string_view::npos) {
      style = StyleOfCode(ParseNumber<int>(text.substr(2, style_end - 2)).value_or(0));
      text.remove_prefix(style_end + 1);
      continue;
    }
    const size_t length = Utf8Length(text);
    const auto code =
        static_cast<wchar_t>(length == 0 ? U'?' : CodePointOf(text.substr(0, length)));
    const int width = wcwidth(code);
    characters.push_back(width < 0 || code == 0
                             ? StyledCharacter{L'?', style}
                             : StyledCharacter{code, style, static_cast<size_t>(width)});
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return characters;
}

void DrawLine(int row, const ScreenLine& line, size_t width) {
  const std::vector<StyledCharacter> characters = CharactersOfLine(line.text);
  size_t whole_width = 0;
  for (const StyledCharacter& character : characters) whole_width += character.width;
  const bool is_cut = whole_width > line.scrolled + width;
  const size_t room = is_cut ? width - std::min(width, kCutMark.size()) : width;

  wmove(stdscr, row, 0);
  size_t column = 0;
  for (const StyledCharacter& character : characters) {
    const bool is_scrolled_out = column < line.scrolled;
    column += character.width;
    if (column > line.scrolled + room) break;
    if (is_scrolled_out) continue;
    wattrset(stdscr, static_cast<int>(character.style));
    waddnwstr(stdscr, &character.code, 1);
  }
  wattrset(stdscr, A_NORMAL);
  if (is_cut) waddnwstr(stdscr, kCutMark.data(), static_cast<int>(width - room));
  if (line.is_bar) mvwchgat(stdscr, row, 0, -1, A_REVERSE, 0, nullptr);
}

std::optional<Key> KeyOfCode(wint_t code) {
  using enum Key::Kind;
  static const std::map<wint_t, Key::Kind> kinds{
      {KEY_UP, kUp},        {KEY_DOWN, kDown},           {KEY_LEFT, kLeft},    {KEY_RIGHT, kRight},
      {KEY_PPAGE, kPageUp}, {KEY_NPAGE, kPageDown},      {KEY_HOME, kHome},    {KEY_END, kEnd},
      {KEY_ENTER, kEnter},  {KEY_BACKSPACE, kBackspace}, {KEY_RESIZE, kRedraw}};
  constexpr wint_t kLastFunctionKey = KEY_F(12);
  if (code > KEY_F0 && code <= kLastFunctionKey)
    return Key{.kind = kFunction, .number = static_cast<int>(code - KEY_F0)};
  const auto kind = kinds.find(code);
  return kind == kinds.end() ? std::nullopt : std::optional(Key{kind->second});
}

std::optional<Key> KeyOfCharacter(wint_t character) {
  constexpr wint_t kDelete = 0x7f;
  if (character == '\n' || character == '\r') return Key{Key::Kind::kEnter};
  if (character == kEscapeCharacter) return Key{Key::Kind::kEscape};
  if (character == '\b' || character == kDelete) return Key{Key::Kind::kBackspace};
  if (character == CTRL('L')) {
    clearok(curscr, true);
    return Key{Key::Kind::kRedraw};
  }
  std::string text(MB_LEN_MAX, '\0');
  const int length = wctomb(text.data(), static_cast<wchar_t>(character));
  if (length <= 0 || IsControl(character)) return std::nullopt;
  return Key{.text = text.substr(0, length)};
}

// The terminal's description has only the sequences of its keypad mode, but a terminal or a script
// may send the plain ones all the same.
void DefinePlainArrowKeys() {
  for (const auto& [sequence, code] : {std::pair{"\x1b[A", KEY_UP},
                                       {"\x1b[B", KEY_DOWN},
                                       {"\x1b[C", KEY_RIGHT},
                                       {"\x1b[D", KEY_LEFT},
                                       {"\x1b[H", KEY_HOME},
                                       {"\x1b[F", KEY_END}})
    define_key(sequence, code);
}

// Whether $TERM names a terminal whose cursor can be moved.
bool HasKnownTerminal() {
  const char* name = std::getenv("TERM");
  const bool is_known = name != nullptr && tgetent(nullptr, name) == 1;
  return is_known && tigetstr("cup") != nullptr;
}

// Returns what resets the styles, shows the cursor, and leaves the keypad mode and the screen.
std::string LeavingSequences() {
  std::string sequences;
  for (const char* name : {"sgr0", "cnorm", "rmkx", "rmcup"}) {
    const char* found = tigetstr(name);
    const std::string_view sequence = found != nullptr ? found : "";
    // A delay may follow, which is for ncurses and not for the terminal.
    sequences += sequence.substr(0, sequence.find("$<"));
  }
  return sequences;
}

// stdin may be a pipe, which is meant for the traced command.
Fd OpenKeyboard() {
  if (isatty(STDIN_FILENO) == 1) return Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  return Fd(open("/dev/tty", O_RDONLY | O_CLOEXEC));
}

void ChangeSignalMask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  pthread_sigmask(how, &set, nullptr);
}

// Does what SIGTSTP would have done, had it not been caught. It returns at `fg` or `bg`.
void StopLikeAnyProcess() {
  ChangeSignalMask(SIG_UNBLOCK, SIGTSTP);
  (void)raise(SIGTSTP);
  ChangeSignalMask(SIG_BLOCK, SIGTSTP);
}

}  // namespace

bool IsInForeground(int terminal) {
  // There is no job control on a terminal that is not this process's own.
  const pid_t group = tcgetpgrp(terminal);
  return group <= 0 || group == getpgrp();
}

struct Screen::State {
  Signals signals;
  bool has_keyboard = false;
  std::unique_ptr<FILE, int (*)(FILE*)> keyboard{nullptr, fclose};
  SCREEN* screen = nullptr;
  // It is set while the terminal is ours.
  std::optional<TerminalRescue> rescue;
};

bool Screen::IsAvailable() {
  const PortableData terminals("TERMINFO_DIRS", "terminfo");
  return isatty(STDOUT_FILENO) == 1 && IsInForeground(STDOUT_FILENO) && HasKnownTerminal();
}

Result<std::unique_ptr<Screen>> Screen::Open() {
  const PortableData terminals("TERMINFO_DIRS", "terminfo");
  const PortableData locales("LOCPATH", "locale");
  // pmuclient writes UTF-8, whatever the locale is.
  (void)std::setlocale(LC_CTYPE, "C.UTF-8");
  PMUD_ASSIGN(Signals signals, Signals::Catch({SIGWINCH, SIGTSTP, SIGCONT}));
  std::unique_ptr<State> state(new State{.signals = std::move(signals)});
  const Fd keyboard = OpenKeyboard();
  state->has_keyboard = keyboard.valid();
  state->keyboard.reset(keyboard.valid() ? fdopen(fcntl(keyboard.get(), F_DUPFD_CLOEXEC, 0), "r")
                                         : fopen("/dev/null", "re"));
  if (!state->keyboard) return FailErrno("cannot open the keyboard");

  // This also loads the terminal's description, which the rescue needs before ncurses begins.
  if (!HasKnownTerminal()) return Fail("cannot draw on this terminal. Check $TERM.");
  state->rescue.emplace(STDOUT_FILENO, LeavingSequences());

  // ncurses leaves SIGTSTP alone if it finds it in use. It would drop one that is pending.
  const auto on_stop = std::signal(SIGTSTP, SIG_IGN);
  // The size must follow the terminal, even if the shell has exported LINES and COLUMNS.
  use_tioctl(true);
  state->screen = newterm(nullptr, stdout, state->keyboard.get());
  (void)std::signal(SIGTSTP, on_stop);
  if (state->screen == nullptr) return Fail("cannot draw on this terminal. Check $TERM.");

  cbreak();
  noecho();
  keypad(stdscr, true);
  nodelay(stdscr, true);
  typeahead(-1);
  set_escdelay(kEscapeDelayMs);
  DefinePlainArrowKeys();
  start_color();
  use_default_colors();
  for (short colour = 0; colour <= COLOR_WHITE; ++colour)
    init_pair(static_cast<short>(colour + 1), colour, -1);

  std::unique_ptr<Screen> screen(new Screen(std::move(state)));
  screen->Enter();
  return screen;
}

Screen::Screen(std::unique_ptr<State> state) : state_(std::move(state)) {}

Screen::~Screen() {
  // Keys that were meant for us must not reach the shell.
  if (state_->rescue) flushinp();
  Leave();
  delscreen(state_->screen);
  ChangeSignalMask(SIG_UNBLOCK, SIGTSTP);
}

void Screen::Enter() {
  if (!state_->rescue) {
    def_shell_mode();
    state_->rescue.emplace(STDOUT_FILENO, LeavingSequences());
  }
  reset_prog_mode();
  curs_set(0);
  FitToTerminal();
}

void Screen::Leave() {
  if (!state_->rescue) return;
  endwin();
  state_->rescue.reset();
}

void Screen::FitToTerminal() {
  winsize size{};
  const int result = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  if (result == 0 && size.ws_row > 0 && size.ws_col > 0) resize_term(size.ws_row, size.ws_col);
  clearok(curscr, true);
}

size_t Screen::width() const { return getmaxx(stdscr); }
size_t Screen::height() const { return getmaxy(stdscr); }

void Screen::Draw(const std::vector<ScreenLine>& lines) {
  if (!state_->rescue) return;
  werase(stdscr);
  for (size_t row = 0; row < std::min(lines.size(), height()); ++row)
    DrawLine(static_cast<int>(row), lines[row], width());
  wrefresh(stdscr);
}

std::vector<int> Screen::wake_fds() const {
  std::vector<int> fds{state_->signals.fd()};
  if (state_->rescue && state_->has_keyboard) fds.push_back(fileno(state_->keyboard.get()));
  return fds;
}

bool Screen::HandleSignals() {
  bool was_disturbed = false;
  while (const std::optional<Signal> signal = state_->signals.Take()) {
    was_disturbed = true;
    if (signal->number != SIGTSTP) continue;
    Leave();
    StopLikeAnyProcess();
  }
  // After `bg`, the trace goes on unseen. A later `fg` sends no signal, so this is asked each time.
  const bool must_enter = (was_disturbed || !state_->rescue) && IsInForeground(STDOUT_FILENO);
  if (must_enter) Enter();
  return must_enter;
}

std::optional<Key> Screen::TakeKey() {
  const bool must_redraw = HandleSignals();
  if (must_redraw) return Key{Key::Kind::kRedraw};
  if (!state_->rescue || !state_->has_keyboard) return std::nullopt;

  pollfd keyboard{fileno(state_->keyboard.get()), POLLIN, 0};
  poll(&keyboard, 1, /*timeout=*/0);
  if ((keyboard.revents & (POLLHUP | POLLERR)) != 0) {
    state_->has_keyboard = false;
    return Key{Key::Kind::kHangup};
  }
  for (;;) {
    wint_t code = 0;
    const int kind = wget_wch(stdscr, &code);
    if (kind == ERR) return std::nullopt;
    std::optional<Key> key = kind == KEY_CODE_YES ? KeyOfCode(code) : KeyOfCharacter(code);
    if (key) return key;
  }
}

}  // namespace pmud
