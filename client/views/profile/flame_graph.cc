// --format flamegraph: writes one HTML page that needs no other file and no network. This file puts
// the profile into the page as JSON, and the scripts of page/script draw it.
#include <functional>
#include <map>
#include <set>

#include "client/views/parts/json_builder.h"
#include "client/views/parts/short_names.h"
#include "client/views/parts/time_of_day.h"
#include "client/views/profile/call_tree.h"
#include "client/views/profile/profile_formats.h"
#include "client/views/profile/timeline/packed_numbers.h"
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
  // The user did not choose the probes of such a trace.
  if (header.reports_progress()) return header.subject();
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

// The calls of one probed function, from all stacks together.
struct FunctionTotals {
  uint32_t probe = 0;
  std::string frame;                            // The name that it has in a stack.
  std::vector<std::optional<uint64_t>> values;  // There is one for each weight.
  uint64_t own_ns = 0;
  uint64_t overhead_ns = 0;
  Histogram durations;
};

// The functions come in the order of their first rows, and so the large ones come early.
struct ProbedFunctions {
  std::vector<FunctionTotals> totals;
  std::vector<uint32_t> of_rows;
};

ProbedFunctions AddUpFunctions(const Profile& profile) {
  ProbedFunctions functions;
  std::map<uint32_t, uint32_t> indexes;
  for (const Profile::Row& row : profile.rows) {
    const auto [index, is_new] = indexes.try_emplace(row.probe, functions.totals.size());
    if (is_new) {
      functions.totals.push_back(
          {.probe = row.probe,
           .values = std::vector(row.values.size(), std::optional<uint64_t>(0))});
    }
    functions.of_rows.push_back(index->second);
    // Its time is part of its call's.
    if (row.is_inside_call) continue;
    FunctionTotals& totals = functions.totals[index->second];
    for (size_t i = 0; i < row.values.size(); ++i) {
      std::optional<uint64_t>& sum = totals.values[i];
      sum = sum && row.values[i] ? std::optional(*sum + *row.values[i]) : std::nullopt;
      if (profile.weights[i].source == Weight::Source::kTime) totals.own_ns += row.self[i];
    }
    totals.overhead_ns += row.overhead_ns;
    totals.durations.Add(row.durations);
    if (totals.frame.empty() && !row.frames.empty())
      totals.frame = profile.frames[row.frames.front()].name;
  }
  return functions;
}

void AddLatency(const FunctionTotals& totals, JsonBuilder& json) {
  const Histogram& durations = totals.durations;
  json.BeginObject();
  json.Key("count").Number(durations.count());
  json.Key("overhead").Number(totals.overhead_ns);
  json.Key("min").Number(durations.min_ns());
  json.Key("p50").Number(durations.Percentile(50));
  json.Key("p99").Number(durations.Percentile(99));
  json.Key("max").Number(durations.max_ns());
  json.Key("bars").BeginArray();
  for (const Histogram::Bar& bar : durations.Bars())
    json.BeginArray().Number(bar.from_ns).Number(bar.count).EndArray();
  json.EndArray();
  json.EndObject();
}

void AddFunctions(const pb::Header& header, const ProbedFunctions& functions, JsonBuilder& json) {
  const std::vector<std::string> short_names = ShortProbeNames(header, ShowFile::kIfAmbiguous);
  json.BeginArray();
  for (const FunctionTotals& totals : functions.totals) {
    const pb::Probe& probe = header.probes(static_cast<int>(totals.probe));
    json.BeginObject();
    json.Key("name").Text(Printable(NameOf(probe)));
    json.Key("short_name").Text(Printable(short_names[totals.probe]));
    json.Key("function").Text(Printable(probe.function()));
    json.Key("frame").Text(Printable(totals.frame));
    json.Key("values").BeginArray();
    for (const std::optional<uint64_t>& value : totals.values) json.Number(value);
    json.EndArray();
    json.Key("own").Number(totals.own_ns);
    if (totals.durations.count() > 0) AddLatency(totals, json.Key("latency"));
    json.EndObject();
  }
  json.EndArray();
}

template <typename Items, typename NumberOf>
std::string Packed(const Items& items, NumberOf number_of) {
  PackedNumbers numbers;
  for (const auto& item : items) numbers.Add(std::invoke(number_of, item));
  return numbers.Json();
}

// The page calls a profile a run, and a diff has two. `ends` is what CallTree::Add returned for it.
void AddRun(const Profile& profile, const ProbedFunctions& functions,
            const std::vector<uint32_t>& ends, JsonBuilder& json) {
  json.BeginObject();
  AddTexts(Facts(profile), json.Key("facts"));
  json.Key("summary").Text(Printable(profile.summary_line));
  json.Key("is_whole").Bool(profile.summary && profile.summary->lost() == 0);
  AddTexts(profile.notices, json.Key("notices"));

  json.Key("row_nodes").Raw(Packed(ends, std::identity()));
  json.Key("row_self").BeginArray();
  for (size_t weight = 0; weight < profile.weights.size(); ++weight)
    json.Raw(Packed(profile.rows, [&](const Profile::Row& row) { return row.self[weight]; }));
  json.EndArray();
  AddFunctions(profile.header, functions, json.Key("functions"));

  json.Key("slowest").BeginArray();
  for (const std::string& call : profile.slowest) json.Raw(call);
  json.EndArray();
  json.EndObject();
}

void AddNesting(const Profile& profile, JsonBuilder& json) {
  const auto plus_one = [](std::optional<uint32_t> parent) { return parent ? *parent + 1 : 0; };
  json.BeginObject();
  json.Key("parents_plus_one").Raw(Packed(profile.nesting.parents, plus_one));
  json.Key("row_nodes").Raw(Packed(profile.rows, &Profile::Row::nesting_node));
  json.Key("tail_callers").BeginArray();
  for (const std::vector<uint32_t>& nodes : profile.nesting.tail_callers) {
    json.BeginArray();
    for (const uint32_t node : nodes) json.Number(node);
    json.EndArray();
  }
  json.EndArray();
  json.EndObject();
}

void AddTimeline(const Profile& profile, const ProbedFunctions& functions, JsonBuilder& json) {
  std::vector<uint32_t> rows;
  for (uint32_t index = 0; index < profile.rows.size(); ++index) {
    const std::optional<uint32_t> number = profile.rows[index].timeline_row;
    if (!number) continue;
    rows.resize(std::max<size_t>(rows.size(), *number + 1));
    rows[*number] = index;
  }
  json.BeginObject();
  profile.timeline->AddMembers(rows, json);
  json.Key("row_functions").Raw(Packed(functions.of_rows, std::identity()));
  AddNesting(profile, json.Key("nesting"));
  json.EndObject();
}

// The page can add up these three for any part of a timeline.
std::string_view SourceName(Weight::Source source) {
  if (source == Weight::Source::kCount) return "count";
  if (source == Weight::Source::kTime) return "time";
  return source == Weight::Source::kCounter ? "counter" : "other";
}

void AddWeights(const Profile& profile, JsonBuilder& json) {
  json.Key("weights").BeginArray();
  for (const Weight& weight : profile.weights) {
    json.BeginObject();
    json.Key("name").Text(Printable(weight.name));
    json.Key("is_time").Bool(weight.is_time);
    json.Key("is_inclusive").Bool(weight.is_inclusive);
    json.Key("source").Text(SourceName(weight.source));
    json.Key("counter").Number(weight.counter);
    json.EndObject();
  }
  json.EndArray();
  json.Key("weight").Number(profile.chosen_weight);
}

void AddTree(const CallTree& tree, JsonBuilder& json) {
  json.Key("names").BeginArray();
  for (const CallTree::Name& name : tree.names()) AddTexts({name.text, name.module}, json);
  json.EndArray();
  // A parent is mostly close before its child, so the distance takes fewer bytes than the number.
  PackedNumbers parent_steps;
  for (size_t node = 0; node < tree.nodes().size(); ++node)
    parent_steps.Add(node - tree.nodes()[node].parent);
  json.Key("parent_steps").Raw(parent_steps.Json());
  json.Key("node_names").Raw(Packed(tree.nodes(), &CallTree::Node::name));
}

std::string PageData(const Profile& profile, const Profile* before) {
  CallTree tree;
  const std::vector<uint32_t> ends = tree.Add(profile);
  std::vector<uint32_t> earlier_ends;
  if (before != nullptr) earlier_ends = tree.Add(*before);

  JsonBuilder json;
  json.BeginObject();
  json.Key("title").Text(Printable(Title(profile.header)));
  const LocalClock clock = LocalClockAt(FirstWallNs(profile.header));
  json.Key("start_in_day").Number(clock.since_midnight_ns);
  json.Key("zone").Text(Printable(clock.zone));
  json.Key("time_of_day").Bool(profile.time_of_day);
  AddWeights(profile, json);
  AddTree(tree, json);
  json.Key("runs").BeginArray();
  if (before != nullptr) AddRun(*before, AddUpFunctions(*before), earlier_ends, json);
  const ProbedFunctions functions = AddUpFunctions(profile);
  AddRun(profile, functions, ends, json);
  json.EndArray();
  if (profile.timeline && before == nullptr) AddTimeline(profile, functions, json.Key("timeline"));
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
