// Where pmuclient writes: data to a buffered Output, and lines for the user to stderr.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// "pmuclient: " and the line, made safe for a terminal.
void Say(std::string_view line);

// Shows a line that the next one replaces, if stderr is a terminal. An empty one only erases.
void SayInPassing(std::string_view line);

bool IsRecording(const std::string& path);

enum class Style { kStrong, kFaint, kName, kWarning };

class Output {
 public:
  // An empty path is stdout. It refuses to overwrite a recording.
  static Result<Output> Open(const std::string& path);

  // Append to this, and then call FlushIfFull.
  std::string& buffer() { return buffer_; }
  void Write(std::string_view text);
  void FlushIfFull();

  // After a failure, output is dropped, and every flush returns that failure.
  Result<> Flush();

  // Rather than a terminal or a pipe.
  bool is_file() const;
  // Unset unless this is a terminal that can be drawn on.
  std::optional<size_t> TerminalRows() const;

  // `text` in colour, if this is a terminal that wants it.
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
