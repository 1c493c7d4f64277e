// Builds a page in Prometheus's text exposition format. The format wants all lines of one metric
// together, so this collects them by metric, and callers may add them in any order.
//
//   constexpr Metric kCalls{"pmud_calls_total", "counter", "Calls."};
//   out.Add(kCalls, Label("probe", "dns") + Label("comm", "curl"), 7);
//
// That gives the line: pmud_calls_total{probe="dns",comm="curl"} 7
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace pmud {

struct Metric {
  const char* name;
  const char* type;
  const char* help;
};

// Returns `,name="value"`, with the value escaped. The comma lets labels be joined with +.
std::string Label(std::string_view name, std::string_view value);

class Exposition {
 public:
  // `labels` is any number of results of Label. `suffix` is added to the name, as in "_bucket".
  void Add(const Metric& metric, std::string_view labels, std::string_view value,
           std::string_view suffix = "");
  void Add(const Metric& metric, std::string_view labels, uint64_t value,
           std::string_view suffix = "") {
    Add(metric, labels, std::to_string(value), suffix);
  }

  std::string Text() const;

 private:
  std::map<std::string_view, std::string> by_metric_;
};

}  // namespace pmud
