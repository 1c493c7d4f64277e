// --format flamegraph: writes one HTML page that needs no other file and no network. This file puts
// the profile into the page as JSON, and page/page.js draws it.
#include <map>
#include <set>

#include "client/views/parts/json_builder.h"
#include "client/views/profile/call_tree.h"
#include "client/views/profile/profile_formats.h"
#include "common/quantities.h"
#include "common/text.h"
#include "generated/page.h"

namespace pmud {
namespace {

// The page has this text where the data is to go.
constexpr std::string_view kPlaceholder = "{\"data\":\"here\"}";

// The page shows names as a terminal would, with control characters spelt out.
void AddTexts(const std::vector<std::string>& texts, JsonBuilder& json) {
  json.BeginArray();
  for (const std::string& text : texts) json.Text(Printable(text));
  json.EndArray();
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

// What the page says about where a trace came from.
std::vector<std::string> Facts(const Profile& profile) {
  const pb::Header& header = profile.header;
  const pb::Origin& origin = header.origin();
  std::vector<std::string> facts{profile.name,
                                 ShellWords({origin.command().begin(), origin.command().end()}),
                                 origin.host(), FormatWallTime(FirstWallNs(header))};
  if (profile.summary)
    facts.push_back(FormatDuration(DurationUntil(header, profile.summary->end_time_ns())));
  std::erase(facts, "");
  return facts;
}

// The calls of one function, from all stacks together.
struct Latency {
  Histogram durations;
  uint64_t total_ns = 0;
  uint64_t overhead_ns = 0;
};

std::map<uint32_t, Latency> LatencyByProbe(const Profile& profile) {
  std::map<uint32_t, Latency> latencies;
  for (const Profile::Row& row : profile.rows) {
    if (row.durations.count() == 0) continue;
    Latency& latency = latencies[row.probe];
    latency.durations.Add(row.durations);
    latency.overhead_ns += row.overhead_ns;
    for (size_t i = 0; i < profile.weights.size(); ++i) {
      if (profile.weights[i].source == Weight::Source::kTime) latency.total_ns += *row.values[i];
    }
  }
  return latencies;
}

void AddLatency(const pb::Probe& probe, const Latency& latency, JsonBuilder& json) {
  const Histogram& durations = latency.durations;
  json.BeginObject();
  json.Key("name").Text(Printable(NameOf(probe)));
  json.Key("function").Text(Printable(probe.function()));
  json.Key("count").Number(durations.count());
  json.Key("total").Number(latency.total_ns);
  json.Key("overhead").Number(latency.overhead_ns);
  json.Key("p50").Number(durations.Percentile(50));
  json.Key("p99").Number(durations.Percentile(99));
  json.Key("max").Number(durations.max_ns());
  json.Key("bars").BeginArray();
  for (const Histogram::Bar& bar : durations.Bars())
    json.BeginArray().Number(bar.from_ns).Number(bar.count).EndArray();
  json.EndArray();
  json.EndObject();
}

// The page calls a profile a run, and a diff has two. `ends` is what CallTree::Add returned for it.
void AddRun(const Profile& profile, const CallTree& tree, const std::vector<uint32_t>& ends,
            JsonBuilder& json) {
  json.BeginObject();
  AddTexts(Facts(profile), json.Key("facts"));
  json.Key("summary").Text(Printable(profile.summary_line));
  json.Key("is_whole").Bool(profile.summary && profile.summary->lost() == 0);
  AddTexts(profile.notices, json.Key("notices"));

  json.Key("self").BeginArray();
  for (size_t weight = 0; weight < profile.weights.size(); ++weight) {
    json.BeginArray();
    for (const uint64_t value : tree.Weigh(profile, ends, weight)) json.Number(value);
    json.EndArray();
  }
  json.EndArray();

  json.Key("latencies").BeginArray();
  for (const auto& [probe, latency] : LatencyByProbe(profile))
    AddLatency(profile.header.probes(static_cast<int>(probe)), latency, json);
  json.EndArray();

  json.Key("slowest").BeginArray();
  for (const std::string& call : profile.slowest) json.Raw(call);
  json.EndArray();
  json.EndObject();
}

void AddWeights(const Profile& profile, JsonBuilder& json) {
  json.Key("weights").BeginArray();
  for (const Weight& weight : profile.weights) {
    json.BeginObject();
    json.Key("name").Text(Printable(weight.name));
    json.Key("is_time").Bool(weight.is_time);
    json.EndObject();
  }
  json.EndArray();
  json.Key("weight").Number(profile.chosen_weight);
}

void AddTree(const CallTree& tree, JsonBuilder& json) {
  json.Key("names").BeginArray();
  for (const CallTree::Name& name : tree.names()) AddTexts({name.text, name.module}, json);
  json.EndArray();
  json.Key("parents").BeginArray();
  for (const CallTree::Node& node : tree.nodes()) json.Number(node.parent);
  json.EndArray();
  json.Key("node_names").BeginArray();
  for (const CallTree::Node& node : tree.nodes()) json.Number(node.name);
  json.EndArray();
}

std::string PageData(const Profile& profile, const Profile* before) {
  CallTree tree;
  const std::vector<uint32_t> ends = tree.Add(profile);
  std::vector<uint32_t> earlier_ends;
  if (before != nullptr) earlier_ends = tree.Add(*before);

  JsonBuilder json;
  json.BeginObject();
  json.Key("title").Text(Printable(Title(profile.header)));
  AddWeights(profile, json);
  AddTree(tree, json);
  json.Key("runs").BeginArray();
  if (before != nullptr) AddRun(*before, tree, earlier_ends, json);
  AddRun(profile, tree, ends, json);
  json.EndArray();
  return json.EndObject().Json();
}

}  // namespace

void WriteFlameGraph(const Profile& profile, const Profile* before, Output& output) {
  const size_t placeholder = kPage.find(kPlaceholder);
  output.Write(kPage.substr(0, placeholder));
  // The data stands in a script element. Only a "<" could end that, or change how it is parsed.
  for (const char& c : PageData(profile, before))
    output.Write(c == '<' ? R"(\u003c)" : std::string_view(&c, 1));
  output.Write(kPage.substr(placeholder + kPlaceholder.size()));
}

}  // namespace pmud
