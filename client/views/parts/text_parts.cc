#include "client/views/parts/text_parts.h"

#include <algorithm>

#include "client/views/parts/time_of_day.h"
#include "client/views/parts/value_text.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"
#include "trace/unknown_cpu.h"

namespace pmud {
namespace {

// One long C++ name must not push every other line off the screen.
constexpr size_t kMaxColumn = 56;

std::string FunctionText(const ShownFrame& shown) {
  const std::string function = Printable(shown.location.function);
  if (shown.frame.is_python()) return function.empty() ? "?" : function;
  if (shown.is_inlined) return (function.empty() ? "?" : function) + " (inlined)";
  if (!function.empty()) return fmt::format("{}+{:#x}", function, shown.frame.offset);
  return fmt::format("{}{:#x}", shown.frame.is_file_offset ? "file offset " : "",
                     shown.frame.address);
}

std::string SourceText(const Location& location) {
  if (location.line == 0) return Printable(location.file);
  return fmt::format("{}:{}", Printable(location.file), location.line);
}

// The three columns of a stack's line.
struct FrameCells {
  std::string function;
  std::string module;
  std::string source;
};

FrameCells CellsOf(const ShownFrame& shown) {
  const std::string_view module =
      shown.frame.is_python() ? kPythonModule : BaseName(shown.frame.module);
  return {.function = FunctionText(shown),
          .module = module.empty() ? "[generated code]" : Printable(module),
          .source = SourceText(shown.location)};
}

void AppendCountersText(const pb::Header& header, const Sample& sample, std::string& out) {
  constexpr int kWidth = 7;
  for (int i = 0; i < header.counters_size(); ++i) {
    const bool is_last = i + 1 == header.counters_size();
    fmt::format_to(std::back_inserter(out), "  {}={:<{}}", Printable(header.counters(i)),
                   CounterText(header.counters(i), sample.counters[i]), is_last ? 0 : kWidth);
  }
}

// It is empty, or begins with a space.
std::string ResultText(const pb::Probe& probe, const Sample& sample) {
  std::string text;
  for (int i = 0; i < probe.fields_size(); ++i) {
    const pb::Field& field = probe.fields(i);
    if (field.role() == pb::Field::ROLE_ALL_RESULTS)
      return ' ' + ExplainedValueText(field, sample.values[i]);
    if (field.is_retval() && !field.missing().ends_with("returns nothing"))
      text = ' ' + ExplainedValueText(field, sample.values[i]);
  }
  return text;
}

void AppendEnding(const pb::Header& header, const Sample& sample, std::string& out) {
  const Call& call = sample.call;
  const pb::Probe& probe = header.probes(static_cast<int>(sample.probe));
  // A pair of markers is shown as the call that it usually stands for.
  const bool is_pair = !probe.until().empty() && !probe.function().starts_with("usdt:");
  if (!call.has_returned()) {
    out += fmt::format("  did not {}: {}", is_pair ? "close" : "return", EndingName(call.ending));
    if (call.age_ns) out += " after " + FormatDuration(*call.age_ns);
    return;
  }
  out += is_pair ? "  reached " + Printable(probe.until()) : "  returned";
  out += ResultText(probe, sample);
  out += " in " + FormatDuration(call.duration_ns);
  std::vector<std::string> parts;
  if (const std::optional<uint64_t> overhead_ns = OverheadNs(header, call))
    parts.push_back("probe " + FormatDuration(*overhead_ns));
  if (call.on_cpu_ns && OffCpuNs(call) > 0)
    parts.push_back("off CPU " + FormatDuration(OffCpuNs(call)));
  if (!parts.empty()) out += fmt::format(" ({})", Several(parts));
}

}  // namespace

void AppendValuesText(const pb::Probe& probe, const Sample& sample, std::string& out) {
  auto value = sample.values.begin();
  for (const pb::Field& field : probe.fields()) {
    if (!field.is_retval() && field.role() == pb::Field::ROLE_VALUE)
      out += fmt::format("  {}={}", Printable(field.name()), ExplainedValueText(field, *value));
    ++value;
  }
}

std::string RatioText(const Ratio& ratio, const CounterValues& counters) {
  const std::optional<double> value = ratio.Of(counters);
  if (!value) return "?";
  return ratio.is_percentage ? fmt::format("{:.2f}%", 100 * *value) : fmt::format("{:.2f}", *value);
}

std::string ThreadText(const Thread& thread) {
  const std::string host =
      thread.host.empty() ? "" : fmt::format("{:<12} ", Printable(thread.host));
  const std::string name = WholeName(thread.in);
  const std::string container = name.empty() ? "" : fmt::format("{:<12} ", Printable(name));
  return fmt::format("{}{}{:<15} {:>7}/{:<7}", host, container, Printable(thread.comm), thread.pid,
                     thread.tid);
}

void AppendSampleText(const pb::Header& header, const std::vector<Ratio>& ratios,
                      const Sample& sample, std::string_view thread, std::string_view probe,
                      std::string& out, bool time_of_day) {
  if (time_of_day) {
    out += TimeOfDayText(header, sample.time_ns);
  } else {
    fmt::format_to(std::back_inserter(out), "{}.{:06}", sample.time_ns / kNsPerSecond,
                   sample.time_ns % kNsPerSecond / 1000);
  }
  const std::string cpu = sample.cpu == kUnknownCpu ? "?" : std::to_string(sample.cpu);
  fmt::format_to(std::back_inserter(out), "  {} cpu {:<3} {}", thread, cpu, probe);
  AppendValuesText(header.probes(static_cast<int>(sample.probe)), sample, out);
  if (header.has_returns()) AppendEnding(header, sample, out);
  if (sample.call.has_returned()) AppendCountersText(header, sample, out);
  for (const Ratio& ratio : ratios)
    out += fmt::format("  {}={}", Printable(ratio.name), RatioText(ratio, sample.counters));
  out += '\n';
}

std::string StackText(const ShownStack& stack, std::string_view indent, const Output& output) {
  std::vector<FrameCells> rows;
  size_t function_width = 0;
  size_t module_width = 0;
  for (const ShownFrame& shown : stack.frames) {
    const FrameCells& cells = rows.emplace_back(CellsOf(shown));
    if (cells.function.size() <= kMaxColumn)
      function_width = std::max(function_width, cells.function.size());
    module_width = std::max(module_width, cells.module.size());
  }

  std::string text;
  for (size_t i = 0; i < rows.size(); ++i) {
    const FrameCells& cells = rows[i];
    std::string function = fmt::format("{:<{}}", cells.function, function_width);
    const bool has_name = !stack.frames[i].location.function.empty();
    if (has_name) function = output.Styled(Style::kName, function);
    const std::string origin =
        cells.source.empty() ? cells.module
                             : fmt::format("{:<{}}  {}", cells.module, module_width, cells.source);
    text += fmt::format("{}{}  {}\n", indent, function, output.Styled(Style::kFaint, origin));
  }
  if (!stack.is_complete()) {
    const std::string warning = fmt::format("... cut: {}", ReasonFor(stack.end).advice);
    text += fmt::format("{}{}\n", indent, output.Styled(Style::kWarning, warning));
  }
  return text;
}

std::string CounterText(std::string_view event, std::optional<uint64_t> value) {
  if (!value) return "?";
  return IsClock(event) ? FormatDuration(*value) : WithCommas(*value);
}

}  // namespace pmud
