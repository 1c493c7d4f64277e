// Where pmuclient writes. Data goes to a buffered Output, and lines for the user go to stderr
// through Say, so that the two never mix in a pipe.
//
//   PMUD_ASSIGN(Output output, Output::Open(path));
//   output.Write("a line\n");
//   PMUD_TRY(output.Flush());  // This reports the failure of any earlier write too.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Writes "pmuclient: " and the line to stderr, escaped so that it is safe for a terminal.
void Say(std::string_view line);

// As Say, unless this has been called with the same line before. For a line whose figures may vary,
// `topic` is the part that stays the same.
void SayOnce(std::string_view line, std::string_view topic = {});

// A status line is shown only if stderr is a terminal, and whatever is written next replaces it.
void ShowStatusLine(std::string_view line);
void EraseStatusLine();

// Whether the file begins as a recording does, even if its first bytes are damaged.
bool IsRecording(const std::string& path);

enum class Style { kStrong, kFaint, kName, kWarning };

class Output {
 public:
  // An empty path means stdout. This refuses to overwrite a recording.
  static Result<Output> Open(const std::string& path);

  // A view may append to the buffer directly, and then call FlushIfFull.
  std::string& buffer() { return buffer_; }
  void Write(std::string_view text);
  void FlushIfFull();

  // After a failure, output is dropped, and every flush returns that failure.
  Result<> Flush();

  // Whether this is a file, rather than a terminal or a pipe.
  bool is_file() const;
  // Returns nothing unless this is a terminal that knows its width.
  std::optional<size_t> TerminalColumns() const;

  // Returns `text` in colour if this is a terminal that wants colour, and unchanged otherwise.
  std::string Styled(Style style, std::string_view text) const;

 private:
  Output(Fd file, std::string name);

  Fd file_;
  std::string name_;
  bool is_terminal_;
  bool has_colour_;
  std::string buffer_;
  Result<> status_ = Ok{};
};

}  // namespace pmud
