#include "client/views/text_parts.h"

#include <algorithm>

#include "client/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// One long C++ name must not push every other line off the screen.
constexpr size_t kMaxColumn = 56;

std::string FunctionText(const ShownFrame& shown) {
  const std::string function = Printable(shown.location.function);
  if (shown.is_inlined) return (function.empty() ? "?" : function) + " (inlined)";
  if (!function.empty()) return fmt::format("{}+{:#x}", function, shown.frame.offset);
  return fmt::format("{}{:#x}", shown.frame.is_file_offset ? "file offset " : "",
                     shown.frame.address);
}

std::string SourceText(const Location& location) {
  if (location.line == 0) return Printable(location.file);
  return fmt::format("{}:{}", Printable(location.file), location.line);
}

}  // namespace

std::string StackText(const ShownStack& stack, std::string_view indent, const Output& output) {
  std::vector<std::pair<std::string, std::string>> rows;
  size_t function_width = 0;
  size_t module_width = 0;
  for (const ShownFrame& shown : stack.frames) {
    const std::string_view module = BaseName(shown.frame.module);
    const auto& row = rows.emplace_back(FunctionText(shown),
                                        module.empty() ? "[generated code]" : Printable(module));
    if (row.first.size() <= kMaxColumn) function_width = std::max(function_width, row.first.size());
    module_width = std::max(module_width, row.second.size());
  }

  std::string text;
  for (size_t i = 0; i < rows.size(); ++i) {
    const ShownFrame& shown = stack.frames[i];
    const std::string function = fmt::format("{:<{}}", rows[i].first, function_width);
    const std::string source = SourceText(shown.location);
    const std::string place = source.empty()
                                  ? rows[i].second
                                  : fmt::format("{:<{}}  {}", rows[i].second, module_width, source);
    text += fmt::format(
        "{}{}  {}\n", indent,
        shown.location.function.empty() ? function : output.Styled(Style::kName, function),
        output.Styled(Style::kFaint, place));
  }
  if (!stack.is_complete()) {
    text += fmt::format(
        "{}{}\n", indent,
        output.Styled(Style::kWarning, fmt::format("... cut: {}", ReasonFor(stack.end).advice)));
  }
  return text;
}

std::string CounterText(std::string_view event, std::optional<uint64_t> value) {
  if (!value) return "?";
  return event.find("-clock") != std::string_view::npos ? FormatDuration(*value)
                                                        : WithCommas(*value);
}

}  // namespace pmud
