// A diff, as one JSON object for each function, or with --by stack for each stack.
#include <fmt/format.h>

#include "client/views/diff/changes.h"
#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

// With the keys of a row of stat.
template <typename Render>
std::string Measures(const Change& change, Render render) {
  std::string own;
  std::string durations;
  std::string counters;
  for (const Change::Measure& measure : change.measures) {
    const Weight::Source source =
        measure.weight != nullptr ? measure.weight->source : Weight::Source::kTime;
    const std::string value = render(measure.values[0], measure.values[1]);
    if (source == Weight::Source::kTime) {
      durations += ',' + JsonKey(measure.weight != nullptr ? "total" : measure.name) + value;
    } else if (source == Weight::Source::kCounter) {
      counters += ',' + JsonKey(measure.name) + value;
    } else {
      own += ',' + JsonKey(source == Weight::Source::kSum ? "sum" : "count") + value;
    }
  }
  AppendGroup("duration_ns", "{}", durations, own);
  AppendGroup("counters", "{}", counters, own);
  return own;
}

}  // namespace

void WriteChangesJson(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output) {
  using Number = std::optional<uint64_t>;
  for (const Change& change : ChangesOf(before, after, options.by.stack)) {
    std::string key;
    for (const Profile::Label& label : change.labels)
      key += (key.empty() ? "" : ",") + JsonKey(label.key) + label.json;
    std::string line =
        fmt::format(R"({{"type":"diff"{},"key":{{{}}})", JsonProbe(*change.probe), key);
    AppendGroup("before", "{}",
                Measures(change, [](Number earlier, Number) { return JsonNumber(earlier); }), line);
    AppendGroup("after", "{}",
                Measures(change, [](Number, Number later) { return JsonNumber(later); }), line);
    AppendGroup("change", "{}",
                Measures(change,
                         [](Number earlier, Number later) {
                           return earlier && later
                                      ? fmt::format("{}", __int128_t{*later} - *earlier)
                                      : "null";
                         }),
                line);
    if (options.by.stack) {
      line += fmt::format(R"(,"stack":{},"stack_complete":{})",
                          JsonArray(change.stack,
                                    [](std::string_view name) {
                                      return fmt::format(R"({{"function":{}}})", JsonString(name));
                                    }),
                          !change.is_cut);
    }
    output.Write(line + "}\n");
  }
  const auto without_line_end = [](const std::string& line) {
    return line.substr(0, line.size() - 1);
  };
  output.Write(fmt::format(R"({{"type":"summary","before":{},"after":{}}})"
                           "\n",
                           without_line_end(before.summary_json),
                           without_line_end(after.summary_json)));
}

}  // namespace pmud
