#include "daemon/standing/exposition.h"

#include <fmt/core.h>

#include "common/text.h"

namespace pmud {

std::string Label(std::string_view name, std::string_view value) {
  std::string label = fmt::format(",{}=\"", name);
  for (const char c : Printable(value)) {
    if (c == '"' || c == '\\') label += '\\';
    label += c;
  }
  return label + '"';
}

void Exposition::Add(const Metric& metric, std::string_view labels, std::string_view value,
                     std::string_view suffix) {
  std::string& lines = by_metric_[metric.name];
  if (lines.empty())
    lines = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric.name, metric.help, metric.type);
  lines.append(metric.name).append(suffix);
  if (!labels.empty()) {
    const std::string_view without_first_comma = labels.substr(1);
    lines.append("{").append(without_first_comma).append("}");
  }
  lines.append(" ").append(value).append("\n");
}

std::string Exposition::Text() const {
  std::string text;
  for (const auto& [name, lines] : by_metric_) text += lines;
  return text;
}

}  // namespace pmud
