#include "client/views/csv/csv_columns.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/views/why/headline.h"

namespace pmud {

std::string HeadingLine(const std::vector<std::string>& before,
                        const std::vector<std::string>& values,
                        const std::vector<std::string>& after) {
  CsvLine line;
  for (const std::string& heading : before) line.Text(heading);
  for (const std::string& name : values) {
    const bool is_taken = std::ranges::count(before, name) + std::ranges::count(after, name) > 0;
    line.Text(is_taken ? "args." + name : name);
  }
  for (const std::string& heading : after) line.Text(heading);
  return line.End();
}

void AddMeasureHeadings(const pb::Header& header, const std::vector<Ratio>& ratios,
                        std::vector<std::string>& headings) {
  if (header.has_returns()) {
    headings.emplace_back("overhead_ns");
    if (!header.counters().empty()) headings.insert(headings.end(), {"on_cpu_ns", "off_cpu_ns"});
  }
  headings.insert(headings.end(), header.counters().begin(), header.counters().end());
  for (const Ratio& ratio : ratios) headings.push_back(ratio.name);
}

void AddMeasureCells(const pb::Header& header, const std::vector<Ratio>& ratios, const Call& call,
                     uint64_t returned, const CounterValues& counters, CsvLine& line) {
  if (header.has_returns()) {
    line.Number(returned > 0 ? OverheadNs(header, call, returned) : std::nullopt);
    const bool knows_cpu_time = returned > 0 && call.on_cpu_ns;
    if (!header.counters().empty()) {
      line.Number(knows_cpu_time ? call.on_cpu_ns : std::nullopt);
      line.Number(knows_cpu_time ? std::optional(OffCpuNs(call)) : std::nullopt);
    }
  }
  for (int i = 0; i < header.counters_size(); ++i) line.Number(counters[i]);
  for (const Ratio& ratio : ratios) {
    const std::optional<double> value = ratio.Of(counters);
    line.Cell(value ? fmt::format("{:.4g}", *value) : "");
  }
}

void AddWhyHeadings(std::vector<std::string>& headings) {
  headings.insert(headings.end(), {"running_ns", "runnable_ns"});
  for (int kind = 0; kind < pb::Wait::Kind_ARRAYSIZE; ++kind) {
    const std::string_view name = WaitKindName(static_cast<pb::Wait::Kind>(kind));
    headings.push_back(fmt::format("blocked_ns.{}", name));
  }
  headings.insert(headings.end(), {"unknown_ns", "why"});
}

void AddWhyCells(const Why* why, const WhySubject& subject, CsvLine& line) {
  const Why no_answer{.state = pb::Why::STATE_LOST};
  const Why& times = why != nullptr ? *why : no_answer;
  const auto add = [&](uint64_t ns) {
    line.Number(times.is_known() ? std::optional(ns) : std::nullopt);
  };
  add(times.running_ns);
  add(times.runnable_ns);
  for (const uint64_t ns : times.blocked_ns) add(ns);
  add(times.unknown_ns);
  line.Text(why != nullptr ? Headline(*why, subject) : "");
}

}  // namespace pmud
