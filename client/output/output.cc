#include "client/output/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <unordered_set>

#include "common/text.h"
#include "trace/container.h"

namespace pmud {
namespace {

constexpr size_t kFlushBytes = size_t{64} << 10;

// Whether it is a terminal that understands escape sequences.
bool IsSmartTerminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return isatty(fd) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  return IsSmartTerminal(fd) && (no_colour == nullptr || *no_colour == '\0');
}

// Returns the parameter of the terminal's "select graphic rendition" sequence.
const char* ColourCodeOf(Style style) {
  switch (style) {
    case Style::kStrong:
      return "1";  // Bold.
    case Style::kFaint:
      return "2";
    case Style::kName:
      return "36";  // Cyan.
    case Style::kWarning:
      return "33";  // Yellow.
  }
  return "0";
}

void DrawStatusLine(std::string_view line) {
  constexpr std::string_view kEraseLine = "\r\x1b[K";
  // The line must not wrap, so that a narrow terminal still has only one line to erase.
  constexpr std::string_view kWrapOff = "\x1b[?7l";
  constexpr std::string_view kWrapOn = "\x1b[?7h";
  (void)WriteAll(STDERR_FILENO,
                 fmt::format("{}{}{}{}", kEraseLine, kWrapOff, Printable(line), kWrapOn));
}

bool is_status_line_shown = false;

}  // namespace

void ShowStatusLine(std::string_view line) {
  if (!IsSmartTerminal(STDERR_FILENO)) return;
  DrawStatusLine(line);
  is_status_line_shown = true;
}

void EraseStatusLine() {
  if (is_status_line_shown) DrawStatusLine("");
  is_status_line_shown = false;
}

bool IsRecording(const std::string& path) {
  const Result<Fd> file = OpenRegularFile(path);
  if (!file.ok()) return false;
  std::string start(kPreambleBytes + kPacketMarker.size(), '\0');
  const auto bytes_read = ReadSome(file->get(), start.data(), start.size());
  if (!bytes_read.ok()) return false;
  return start.starts_with(kRecordingMagic) || start.ends_with(kPacketMarker);
}

void Say(std::string_view line) {
  EraseStatusLine();
  (void)WriteAll(STDERR_FILENO, fmt::format("pmuclient: {}\n", Printable(line)));
}

void SayOnce(std::string_view line, std::string_view topic) {
  // A long trace, or a forged recording, may have any number of different notices.
  constexpr size_t kMaxRemembered = 100'000;
  static std::unordered_set<size_t> hashes;
  if (hashes.size() == kMaxRemembered) hashes.clear();
  const size_t hash = std::hash<std::string_view>()(topic.empty() ? line : topic);
  if (hashes.insert(hash).second) Say(line);
}

Output::Output(Fd file, std::string name)
    : file_(std::move(file)),
      name_(std::move(name)),
      is_terminal_(isatty(file_.get()) == 1),
      has_colour_(WantsColour(file_.get())) {}

Result<Output> Output::Open(const std::string& path) {
  if (path.empty()) {
    PMUD_ASSIGN(Fd copy, Duplicate(STDOUT_FILENO).Context("stdout"));
    return Output(std::move(copy), "stdout");
  }
  if (IsRecording(path))
    return Fail("-o {} would overwrite a recording. Choose another file.", path);
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid()) return Fail("cannot write {}: {}. Choose another -o.", path, ErrnoText(errno));
  return Output(std::move(file), path);
}

void Output::Write(std::string_view text) {
  buffer_ += text;
  FlushIfFull();
}

void Output::FlushIfFull() {
  // A failure is kept, and the next explicit flush reports it.
  if (buffer_.size() >= kFlushBytes) (void)Flush();
}

Result<> Output::Flush() {
  if (is_terminal_ && !buffer_.empty()) EraseStatusLine();
  if (status_.ok()) status_ = WriteAll(file_.get(), buffer_).Context(name_);
  buffer_.clear();
  return status_;
}

bool Output::is_file() const { return lseek(file_.get(), 0, SEEK_CUR) >= 0 && !is_terminal_; }

std::optional<size_t> Output::TerminalColumns() const {
  winsize size{};
  if (ioctl(file_.get(), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

std::string Output::Styled(Style style, std::string_view text) const {
  if (!has_colour_ || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", ColourCodeOf(style), text);
}

}  // namespace pmud
