#include "client/views/parts/text_parts.h"

#include <algorithm>

#include "client/views/parts/value_text.h"
#include "common/clock.h"
#include "common/quantities.h"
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

void AppendEnding(const pb::Header& header, const Sample& sample, std::string& out) {
  const Call& call = sample.call;
  if (!call.has_returned()) {
    out += fmt::format("  did not return: {}", EndingName(call.ending));
    if (call.age_ns) out += " after " + FormatDuration(*call.age_ns);
    return;
  }
  out += "  returned";
  auto value = sample.values.begin();
  for (const pb::Field& field : header.probes(static_cast<int>(sample.probe)).fields()) {
    if (field.is_retval() && field.missing().empty()) out += ' ' + ValueText(field, *value);
    ++value;
  }
  out += " in " + FormatDuration(call.duration_ns);
  std::vector<std::string> shares;
  if (const std::optional<ProbeShare> overhead = OverheadOf(header, call, {}))
    shares.push_back("probe " + FormatDuration(overhead->ns));
  if (call.on_cpu_ns && OffCpuNs(call) > 0)
    shares.push_back("off CPU " + FormatDuration(OffCpuNs(call)));
  if (!shares.empty()) out += fmt::format(" ({})", Several(shares));
}

}  // namespace

void AppendValuesText(const pb::Probe& probe, const Sample& sample, std::string& out) {
  auto value = sample.values.begin();
  for (const pb::Field& field : probe.fields()) {
    if (!field.is_retval()) {
      out += fmt::format("  {}={}", Printable(field.name()), ValueText(field, *value));
      if (!value->is_known() && value->state != pb::VALUE_NULL_POINTER)
        out += fmt::format(" ({})", Printable(WhyUnknown(field, *value)));
    }
    ++value;
  }
}

std::string RatioText(const Ratio& ratio, const CounterValues& counters) {
  const std::optional<double> value = ratio.Of(counters);
  if (!value) return "?";
  return ratio.is_share ? fmt::format("{:.2f}%", 100 * *value) : fmt::format("{:.2f}", *value);
}

std::string ThreadText(const Thread& thread) {
  return fmt::format("{}{:<15} {:>7}/{:<7}",
                     thread.host.empty() ? "" : fmt::format("{:<12} ", Printable(thread.host)),
                     Printable(thread.comm), thread.pid, thread.tid);
}

void AppendSampleText(const pb::Header& header, const std::vector<Ratio>& ratios,
                      const Sample& sample, std::string_view thread, std::string_view probe,
                      std::string& out) {
  fmt::format_to(std::back_inserter(out), "{}.{:06}  {} cpu {:<3} {}",
                 sample.time_ns / kNsPerSecond, sample.time_ns % kNsPerSecond / 1000, thread,
                 sample.cpu, probe);
  AppendValuesText(header.probes(static_cast<int>(sample.probe)), sample, out);
  if (header.has_returns()) AppendEnding(header, sample, out);
  for (int i = 0; i < header.counters_size() && sample.call.has_returned(); ++i) {
    fmt::format_to(std::back_inserter(out), "  {}={:<{}}", Printable(header.counters(i)),
                   CounterText(header.counters(i), sample.counters[i]),
                   i + 1 < header.counters_size() ? 7 : 0);
  }
  for (const Ratio& ratio : ratios)
    out += fmt::format("  {}={}", Printable(ratio.name), RatioText(ratio, sample.counters));
  out += '\n';
}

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
  return IsClock(event) ? FormatDuration(*value) : WithCommas(*value);
}

}  // namespace pmud
