#include "client/views/diff/changes.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "client/views/diff/function_keys.h"
#include "common/probe_names.h"
#include "common/text.h"

namespace pmud {
namespace {

// `kept` holds the indexes of the weights to keep, in their new order.
void KeepWeights(const std::vector<size_t>& kept, Profile& profile) {
  const auto keep = [&](auto& items) {
    std::remove_reference_t<decltype(items)> left;
    for (const size_t index : kept) left.push_back(items[index]);
    items = std::move(left);
  };
  const auto chosen = std::ranges::find(kept, profile.chosen_weight);
  profile.chosen_weight = chosen == kept.end() ? 0 : chosen - kept.begin();
  keep(profile.weights);
  for (Profile::Row& row : profile.rows) {
    keep(row.values);
    keep(row.self);
  }
}

// Keeps the weights that both profiles measured in the same way, and returns the names of the
// others.
std::set<std::string> KeepCommonWeights(Profile& before, Profile& after) {
  std::vector<size_t> kept_before;
  std::vector<size_t> kept_after;
  std::set<std::string> unpaired;
  for (const Weight& weight : before.weights) unpaired.insert(weight.name);
  for (size_t i = 0; i < after.weights.size(); ++i) {
    const Weight& weight = after.weights[i];
    const auto match = std::ranges::find_if(before.weights, [&](const Weight& earlier) {
      return earlier.name == weight.name && earlier.source == weight.source &&
             earlier.is_inclusive == weight.is_inclusive;
    });
    if (match == before.weights.end()) {
      unpaired.insert(weight.name);
      continue;
    }
    unpaired.erase(weight.name);
    kept_before.push_back(match - before.weights.begin());
    kept_after.push_back(i);
  }
  KeepWeights(kept_before, before);
  KeepWeights(kept_after, after);
  return unpaired;
}

std::vector<std::string> ProbedByOnlyOne(const Profile& before, const Profile& after) {
  struct Function {
    std::string name;
    bool is_in_before = false;
    bool is_in_after = false;
  };
  const FunctionKeys keys(before.header, after.header);
  std::map<std::string, Function> functions;
  for (const pb::Probe& probe : before.header.probes()) {
    Function& function = functions[keys.Of(probe)];
    function.name = NameOf(probe);
    function.is_in_before = true;
  }
  for (const pb::Probe& probe : after.header.probes()) {
    Function& function = functions[keys.Of(probe)];
    function.name = NameOf(probe);
    function.is_in_after = true;
  }
  std::vector<std::string> names;
  for (const auto& [key, function] : functions) {
    if (function.is_in_before != function.is_in_after) names.push_back(function.name);
  }
  return names;
}

// Rows with the same key are compared with each other.
struct ChangeKey {
  std::string function;
  std::vector<Profile::Label> labels;
  std::vector<std::string_view> stack;
  bool is_cut = false;

  auto operator<=>(const ChangeKey&) const = default;
};

// One profile's rows with one key, taken together.
struct Side {
  std::vector<std::optional<uint64_t>> values;  // There is one for each weight.
  Histogram durations;

  // A value that is unknown in any row is unknown in all of them together.
  void Add(const Profile::Row& row) {
    durations.Add(row.durations);
    for (size_t i = 0; i < row.values.size(); ++i) {
      if (values[i] && row.values[i]) {
        *values[i] += *row.values[i];
      } else {
        values[i].reset();
      }
    }
  }
};

struct BothSides {
  const pb::Probe* probe = nullptr;
  Side before;
  Side after;
};

std::map<ChangeKey, BothSides> PairRows(const Profile& before, const Profile& after,
                                        bool by_stack) {
  const FunctionKeys keys(before.header, after.header);
  std::map<ChangeKey, BothSides> pairs;
  for (const Profile* profile : {&before, &after}) {
    for (const Profile::Row& row : profile->rows) {
      ChangeKey key{.function = keys.Of(profile->ProbeOf(row)), .labels = row.labels};
      if (by_stack) {
        for (const uint32_t frame : row.frames) key.stack.push_back(profile->frames[frame].name);
        key.is_cut = row.is_cut;
      }
      BothSides& sides = pairs[std::move(key)];
      sides.probe = &profile->ProbeOf(row);
      sides.before.values.resize(row.values.size(), 0);
      sides.after.values.resize(row.values.size(), 0);
      Side& side = profile == &before ? sides.before : sides.after;
      side.Add(row);
    }
  }
  return pairs;
}

Change::Measure MeasureOfWeight(const BothSides& sides, const std::vector<Weight>& weights,
                                size_t index) {
  return {.name = weights[index].name,
          .weight = &weights[index],
          .is_time = weights[index].is_time,
          .before = sides.before.values[index],
          .after = sides.after.values[index]};
}

// Each weight is a measure, and the total time is followed by figures on single calls.
std::vector<Change::Measure> MeasuresOf(const BothSides& sides,
                                        const std::vector<Weight>& weights) {
  std::vector<Change::Measure> measures;
  const auto add_duration = [&](const char* name, auto duration_of) {
    Change::Measure measure{.name = name, .is_time = true};
    if (sides.before.durations.count() > 0) measure.before = duration_of(sides.before);
    if (sides.after.durations.count() > 0) measure.after = duration_of(sides.after);
    measures.push_back(std::move(measure));
  };
  for (size_t i = 0; i < weights.size(); ++i) {
    measures.push_back(MeasureOfWeight(sides, weights, i));
    if (weights[i].source != Weight::Source::kTime) continue;
    add_duration("mean",
                 [i](const Side& side) { return *side.values[i] / side.durations.count(); });
    add_duration("p50", [](const Side& side) { return side.durations.Percentile(50); });
    add_duration("p99", [](const Side& side) { return side.durations.Percentile(99); });
    add_duration("max", [](const Side& side) { return side.durations.max_ns(); });
  }
  return measures;
}

bool IsLargerChange(const Change& a, const Change& b) {
  if (a.size != b.size) return a.size > b.size;
  // The count is often the same in both profiles, and then the measure after it decides.
  const size_t next = std::min<size_t>(1, a.measures.size() - 1);
  return a.measures[next].Distance() > b.measures[next].Distance();
}

bool HasPatches(const Profile& profile) {
  return profile.summary && profile.summary->engines().patch().functions() > 0;
}

}  // namespace

uint64_t Change::Measure::Distance() const {
  const uint64_t earlier = before.value_or(0);
  const uint64_t later = after.value_or(0);
  return std::max(earlier, later) - std::min(earlier, later);
}

std::vector<std::string> MakeComparable(Profile& before, Profile& after) {
  std::vector<std::string> notices;
  const std::set<std::string> unpaired = KeepCommonWeights(before, after);
  if (!unpaired.empty()) {
    notices.push_back(fmt::format(
        "left out {}, which the two did not measure alike. Record both with the same -e and -r.",
        Several({unpaired.begin(), unpaired.end()})));
  }
  if (SampleEvery(before.header) != SampleEvery(after.header))
    notices.emplace_back("the two differ in --sample, so their totals are not comparable.");
  if (before.header.max_stack() != after.header.max_stack())
    notices.emplace_back(
        "the two differ in --max-stack, so equal stacks may not be paired. Give diff the smaller.");
  if (HasPatches(before) != HasPatches(after))
    notices.emplace_back(
        "only one of the two used --fast, so their times include different overheads.");
  for (const Profile* profile : {&before, &after}) {
    if (profile->summary && profile->summary->lost() == 0) continue;
    notices.push_back(
        fmt::format("{} lacks some of its hits, so its totals are too low.", profile->name));
  }
  const std::vector<std::string> one_sided = ProbedByOnlyOne(before, after);
  if (!one_sided.empty())
    notices.push_back(fmt::format("only one of the two probed {}.", SeveralProbes(one_sided)));
  return notices;
}

void KeepLargestChanges(const ViewOptions& options, std::vector<Change>& changes) {
  if (options.top_rows == 0 || changes.size() <= options.top_rows) return;
  SayOnce(fmt::format("--top left out {} that changed less.",
                      Counted(changes.size() - options.top_rows, "row")));
  changes.resize(options.top_rows);
}

std::vector<Change> ChangesOf(const Profile& before, const Profile& after, bool by_stack) {
  std::vector<Change> changes;
  for (const auto& [key, sides] : PairRows(before, after, by_stack)) {
    changes.push_back(
        {.probe = sides.probe,
         .labels = key.labels,
         .stack = key.stack,
         .is_cut = key.is_cut,
         .measures = MeasuresOf(sides, after.weights),
         .size = MeasureOfWeight(sides, after.weights, after.chosen_weight).Distance()});
  }
  std::ranges::stable_sort(changes, IsLargerChange);
  return changes;
}

}  // namespace pmud
