#include "client/views/top/page_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "client/views/parts/short_names.h"
#include "common/text.h"

namespace pmud {
namespace {

// At least one character is taken, even if it does not fit.
size_t BytesWithinWidth(std::string_view text, size_t width) {
  size_t bytes = 0;
  size_t used = 0;
  while (bytes < text.size()) {
    const size_t length = std::max<size_t>(Utf8Length(text.substr(bytes)), 1);
    used += WidthOf(text.substr(bytes, length));
    if (used > width && bytes > 0) break;
    bytes += length;
  }
  return bytes;
}

// Such a sequence is an escape and "[", and ends at the first byte from "@" to "~".
std::string WithoutControlSequences(std::string_view line) {
  std::string plain;
  for (size_t at = line.find("\x1b["); at != std::string_view::npos; at = line.find("\x1b[")) {
    plain += line.substr(0, at);
    size_t end = at + 2;
    while (end < line.size() && (line[end] < '@' || line[end] > '~')) ++end;
    line.remove_prefix(std::min(end + 1, line.size()));
  }
  return plain.append(line);
}

}  // namespace

std::string WrappedText(std::string_view text, size_t width) {
  std::string lines;
  while (!text.empty()) {
    size_t bytes = BytesWithinWidth(text, width);
    const size_t space = text.substr(0, bytes).rfind(' ');
    if (bytes < text.size() && space != std::string_view::npos) bytes = space + 1;
    lines.append(text.substr(0, bytes)).append("\n");
    text.remove_prefix(bytes);
  }
  return lines;
}

std::string CellsText(const std::vector<Column>& columns, size_t width) {
  std::string lines;
  std::string line;
  for (const Column& column : columns) {
    // The page begins with the function's whole name.
    if (column.cells[0] == "function" || column.cells[1].empty()) continue;
    const std::string pair = column.cells[0] + ' ' + column.cells[1];
    const std::string longer = line.empty() ? pair : fmt::format("{}   {}", line, pair);
    if (WidthOf(longer) <= width) {
      line = longer;
    } else {
      lines += WrappedText(line, width);
      line = pair;
    }
  }
  return lines + WrappedText(line, width);
}

std::string NoticesText(const std::vector<std::string>& notices, size_t width) {
  if (notices.empty()) return "There are no notices.\n";
  std::string text;
  for (const std::string& notice : notices) text += WrappedText(Printable(notice), width) + '\n';
  return text;
}

std::string CommandOutputText(std::string_view output) {
  constexpr size_t kShownBytes = size_t{64} << 10;
  if (output.empty()) return "The command has written nothing yet.\n";
  std::istringstream lines(
      std::string(output.substr(output.size() - std::min(output.size(), kShownBytes))));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    // A progress bar writes its line again after each carriage return.
    if (line.ends_with('\r')) line.pop_back();
    line.erase(0, line.rfind('\r') + 1);
    std::ranges::replace(line, '\t', ' ');
    text += Printable(WithoutControlSequences(line)) + '\n';
  }
  return text;
}

}  // namespace pmud
