#include "client/output/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "common/text.h"
#include "trace/container.h"

namespace pmud {
namespace {

constexpr size_t kFlushBytes = size_t{64} << 10;

bool IsSmartTerminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return isatty(fd) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  return IsSmartTerminal(fd) && (no_colour == nullptr || *no_colour == '\0');
}

}  // namespace

void SayInPassing(std::string_view line) {
  static bool is_drawn = false;
  if (line.empty() ? !is_drawn : !IsSmartTerminal(STDERR_FILENO)) return;
  is_drawn = !line.empty();
  // Without wrapping, so that a narrow terminal still has only one line to erase.
  (void)WriteAll(STDERR_FILENO, fmt::format("\r\x1b[K\x1b[?7l{}\x1b[?7h", Printable(line)));
}

bool IsRecording(const std::string& path) {
  const Result<Fd> file = OpenRegularFile(path);
  std::string start(kPreambleBytes + kPacketMarker.size(), '\0');
  return file.ok() && ReadSome(file->get(), start.data(), start.size()).ok() &&
         (start.starts_with(kRecordingMagic) || start.ends_with(kPacketMarker));
}

void Say(std::string_view line) {
  SayInPassing("");
  (void)WriteAll(STDERR_FILENO, fmt::format("pmuclient: {}\n", Printable(line)));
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
  if (buffer_.size() >= kFlushBytes) (void)Flush();  // the next explicit flush reports a failure
}

Result<> Output::Flush() {
  if (is_terminal_ && !buffer_.empty()) SayInPassing("");
  if (status_.ok()) status_ = WriteAll(file_.get(), buffer_).Context(name_);
  buffer_.clear();
  return status_;
}

bool Output::is_file() const { return lseek(file_.get(), 0, SEEK_CUR) >= 0 && !is_terminal_; }

std::optional<size_t> Output::TerminalRows() const {
  constexpr size_t kUsualRows = 24;
  if (!IsSmartTerminal(file_.get())) return std::nullopt;
  winsize size{};
  return ioctl(file_.get(), TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : kUsualRows;
}

std::string Output::Styled(Style style, std::string_view text) const {
  constexpr std::array kCodes{"1", "2", "36", "33"};
  if (!has_colour_ || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(style)], text);
}

}  // namespace pmud
