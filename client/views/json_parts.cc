#include "client/views/json_parts.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.h"

namespace pmud {
namespace {

std::string JsonNumber(std::optional<uint64_t> value) {
  return value ? std::to_string(*value) : "null";
}

std::string JsonFrame(const ShownFrame& shown) {
  const Frame& frame = shown.frame;
  const Location& location = shown.location;
  // An inlined call has no start of its own to count from.
  const bool has_offset = !shown.is_inlined && !location.function.empty();
  std::string out = fmt::format(R"({{"function":{},"offset":{},)", JsonString(location.function),
                                has_offset ? std::to_string(frame.offset) : "null");
  out += fmt::format(R"({}:"{:#x}","module":{})",
                     frame.is_file_offset ? R"("address":null,"file_offset")" : R"("address")",
                     frame.address, JsonString(frame.module));
  return out + fmt::format(R"(,"file":{},"line":{},"inlined":{}}})", JsonString(location.file),
                           location.line == 0 ? "null" : std::to_string(location.line),
                           shown.is_inlined);
}

}  // namespace

std::string JsonString(std::string_view text) {
  if (text.empty()) return "null";
  std::string out = "\"";
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    text.remove_prefix(character.size());
    if (length == 0) {
      out += fmt::format(R"(\\x{:02x})", static_cast<uint8_t>(character[0]));
    } else if (const char32_t code = CodePointOf(character); IsControl(code)) {
      out += fmt::format(R"(\u{:04x})", static_cast<uint32_t>(code));
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += character;
    }
  }
  return out + '"';
}

std::string JsonProbe(const pb::Probe& probe) {
  return fmt::format(R"(,"probe":{},"function":{})",
                     JsonString(probe.file() + ':' + probe.function()),
                     JsonString(probe.function()));
}

std::string JsonStack(const ShownStack& stack) {
  std::string out = R"(,"stack":[)";
  for (const ShownFrame& frame : stack.frames) out += JsonFrame(frame) + ',';
  if (!stack.frames.empty()) out.pop_back();
  out += fmt::format(R"(],"stack_complete":{})", stack.is_complete());
  if (!stack.is_complete()) out += fmt::format(R"(,"stack_cut":"{}")", ReasonFor(stack.end).word);
  return out;
}

std::vector<std::string> JsonCounterNames(const pb::Header& header) {
  std::vector<std::string> names;
  for (const std::string& name : header.counters())
    names.push_back(JsonString(name.empty() ? "?" : name));
  return names;
}

void AppendJsonCounters(const std::vector<std::string>& quoted_names, const CounterValues& values,
                        std::string& out) {
  if (quoted_names.empty()) return;
  out += R"(,"counters":{)";
  for (size_t i = 0; i < quoted_names.size(); ++i) {
    out.append(quoted_names[i]).append(":").append(JsonNumber(values[i])).append(",");
  }
  out.back() = '}';
}

std::string JsonSummary(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks) {
  const auto field = [summary](uint64_t (pb::Summary::*get)() const) {
    return summary == nullptr ? "null" : std::to_string((summary->*get)());
  };
  std::string out = fmt::format(
      R"({{"type":"summary","hits":{},"samples":{},"lost":{},"skipped":{},"untraced_children":{})",
      field(&pb::Summary::hits), samples, field(&pb::Summary::lost), field(&pb::Summary::skipped),
      field(&pb::Summary::untraced_children));
  if (cut_stacks) {
    out += fmt::format(R"(,"cut_stacks":{},"copied_stacks":{})", *cut_stacks,
                       field(&pb::Summary::copied_stacks));
  }
  if (summary != nullptr && summary->has_command_status()) {
    out += fmt::format(R"(,"command_status":{})", summary->command_status());
  }
  return out + "}\n";
}

}  // namespace pmud
