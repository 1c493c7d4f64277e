// One HTML page that needs nothing else. This writes the data; page/page.js draws it.
#include <map>
#include <set>

#include "client/views/parts/json_parts.h"
#include "client/views/profile/call_tree.h"
#include "client/views/profile/profile_formats.h"
#include "common/quantities.h"
#include "common/text.h"
#include "generated/page.h"

namespace pmud {
namespace {

constexpr std::string_view kDataPlace = "{\"data\":\"here\"}";

std::string Text(std::string_view text) {
  return text.empty() ? R"("")" : JsonString(Printable(text));
}

std::string Numbers(const std::vector<uint64_t>& numbers) {
  return JsonArray(numbers, [](uint64_t number) { return std::to_string(number); });
}

std::string Title(const pb::Header& header) {
  constexpr size_t kMaxNamed = 3;
  std::set<std::string> names;
  std::set<std::string> files;
  for (const pb::Probe& probe : header.probes()) {
    names.insert(NameOf(probe));
    files.insert(probe.file());
  }
  if (names.size() <= kMaxNamed) return Several({names.begin(), names.end()});
  return fmt::format("{} of {}", Counted(names.size(), "function"),
                     Several({files.begin(), files.end()}));
}

std::string Facts(const Profile& profile) {
  const pb::Header& header = profile.header;
  const pb::Origin& origin = header.origin();
  std::vector<std::string> facts{profile.name,
                                 ShellWords({origin.command().begin(), origin.command().end()}),
                                 origin.host(), FormatWallTime(FirstWallNs(header))};
  if (profile.summary)
    facts.push_back(FormatDuration(DurationUntil(header, profile.summary->end_time_ns())));
  std::erase(facts, "");
  return JsonArray(facts, Text);
}

std::string Latencies(const Profile& profile) {
  struct Function {
    Histogram durations;
    uint64_t total_ns = 0;
    uint64_t overhead_ns = 0;
  };
  std::map<uint32_t, Function> by_probe;
  for (const Profile::Row& row : profile.rows) {
    if (row.durations.count() == 0) continue;
    Function& function = by_probe[row.probe];
    function.durations.Add(row.durations);
    function.overhead_ns += row.overhead_ns;
    for (size_t i = 0; i < profile.weights.size(); ++i)
      function.total_ns += profile.weights[i].source == Weight::Source::kTime ? *row.values[i] : 0;
  }
  return JsonArray(by_probe, [&](const auto& entry) {
    const auto& [durations, total_ns, overhead_ns] = entry.second;
    const pb::Probe& probe = profile.header.probes(static_cast<int>(entry.first));
    return fmt::format(
        R"({{"name":{},"function":{},"count":{},"total":{},"overhead":{},"p50":{},"p99":{},"max":{},"bars":{}}})",
        Text(NameOf(probe)), Text(probe.function()), durations.count(), total_ns, overhead_ns,
        durations.Percentile(50), durations.Percentile(99), durations.max_ns(),
        JsonArray(durations.Bars(), [](const Histogram::Bar& bar) {
          return Numbers({bar.from_ns, bar.count});
        }));
  });
}

std::string Run(const Profile& profile, const CallTree& tree, const std::vector<uint32_t>& ends) {
  std::vector<std::string> values;
  for (size_t weight = 0; weight < profile.weights.size(); ++weight)
    values.push_back(Numbers(tree.Weigh(profile, ends, weight)));
  return fmt::format(
      R"({{"facts":{},"summary":{},"is_whole":{},"notices":{},"self":{},"latencies":{},"slowest":{}}})",
      Facts(profile), Text(profile.summary_line), profile.summary && profile.summary->lost() == 0,
      JsonArray(profile.notices, Text), JsonArray(values, std::identity()), Latencies(profile),
      JsonArray(profile.slowest, std::identity()));
}

std::string Data(const Profile& profile, const Profile* before) {
  CallTree tree;
  const std::vector<uint32_t> ends = tree.Add(profile);
  std::vector<std::string> runs;
  if (before != nullptr) runs.push_back(Run(*before, tree, tree.Add(*before)));
  runs.push_back(Run(profile, tree, ends));
  return fmt::format(
      R"({{"title":{},"weights":{},"weight":{},"names":{},"parents":{},"node_names":{},"runs":{}}})",
      Text(Title(profile.header)),
      JsonArray(profile.weights,
                [](const Weight& weight) {
                  return fmt::format(R"({{"name":{},"is_time":{}}})", Text(weight.name),
                                     weight.is_time);
                }),
      profile.chosen_weight,
      JsonArray(tree.names(),
                [](const CallTree::Name& name) {
                  return fmt::format("[{},{}]", Text(name.text), Text(name.module));
                }),
      JsonArray(tree.nodes(),
                [](const CallTree::Node& node) { return std::to_string(node.parent); }),
      JsonArray(tree.nodes(), [](const CallTree::Node& node) { return std::to_string(node.name); }),
      JsonArray(runs, std::identity()));
}

}  // namespace

void WriteFlameGraph(const Profile& profile, const Profile* before, Output& output) {
  const size_t place = kPage.find(kDataPlace);
  output.Write(kPage.substr(0, place));
  // Only a < can end a script element, or change how it is parsed.
  for (const char& c : Data(profile, before))
    output.Write(c == '<' ? R"(\u003c)" : std::string_view(&c, 1));
  output.Write(kPage.substr(place + kDataPlace.size()));
}

}  // namespace pmud
