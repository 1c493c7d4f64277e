// Prometheus's text format, in which all of a metric's lines stand together.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace pmud {

struct Metric {
  const char* name;
  const char* type;
  const char* help;
};

// `,name="value"`, whatever bytes the value has.
std::string Label(std::string_view name, std::string_view value);

class Exposition {
 public:
  // `labels` are from Label, joined.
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
