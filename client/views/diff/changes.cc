#include "client/views/diff/changes.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"

namespace pmud {
namespace {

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

// Two builds have two paths, so a function goes by its name unless several files have that name.
class FunctionKeys {
 public:
  FunctionKeys(const Profile& before, const Profile& after) {
    for (const Profile* profile : {&before, &after}) {
      std::map<std::string, std::string_view> files;
      for (const pb::Probe& probe : profile->header.probes()) {
        if (files.try_emplace(Plain(probe), probe.file()).first->second != probe.file())
          ambiguous_.insert(Plain(probe));
      }
    }
  }

  std::string Of(const pb::Probe& probe) const {
    return ambiguous_.contains(Plain(probe)) ? NameOf(probe) : Plain(probe);
  }

 private:
  static std::string Plain(const pb::Probe& probe) {
    return probe.function() + ' ' + probe.where();
  }

  std::set<std::string> ambiguous_;
};

struct Side {
  std::vector<std::optional<uint64_t>> values;
  Histogram durations;
};

std::vector<Change::Measure> MeasuresOf(const std::array<Side, 2>& sides,
                                        const std::vector<Weight>& weights) {
  std::vector<Change::Measure> measures;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Weight& weight = weights[i];
    measures.push_back(
        {weight.name, &weight, weight.is_time, {sides[0].values[i], sides[1].values[i]}});
    if (weight.source != Weight::Source::kTime) continue;
    const auto add = [&](const char* name, auto of) {
      Change::Measure& measure = measures.emplace_back(Change::Measure{name, nullptr, true});
      for (size_t side = 0; side < 2; ++side) {
        if (sides[side].durations.count() > 0) measure.values[side] = of(sides[side]);
      }
    };
    add("mean", [i](const Side& side) { return *side.values[i] / side.durations.count(); });
    add("p50", [](const Side& side) { return side.durations.Percentile(50); });
    add("p99", [](const Side& side) { return side.durations.Percentile(99); });
    add("max", [](const Side& side) { return side.durations.max_ns(); });
  }
  return measures;
}

}  // namespace

std::vector<std::string> MakeComparable(Profile& before, Profile& after) {
  std::vector<std::string> notices;
  std::array<std::vector<size_t>, 2> kept;
  std::set<std::string> unpaired;
  for (const Weight& weight : before.weights) unpaired.insert(weight.name);
  for (size_t i = 0; i < after.weights.size(); ++i) {
    const Weight& weight = after.weights[i];
    const auto pair = std::ranges::find_if(before.weights, [&](const Weight& own) {
      return own.name == weight.name && own.source == weight.source &&
             own.is_inclusive == weight.is_inclusive;
    });
    if (pair == before.weights.end()) {
      unpaired.insert(weight.name);
      continue;
    }
    unpaired.erase(weight.name);
    kept[0].push_back(pair - before.weights.begin());
    kept[1].push_back(i);
  }
  KeepWeights(kept[0], before);
  KeepWeights(kept[1], after);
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
  for (const Profile* profile : {&before, &after}) {
    if (profile->summary && profile->summary->lost() == 0) continue;
    notices.push_back(
        fmt::format("{} lacks some of its hits, so its totals are too low.", profile->name));
  }
  const FunctionKeys keys(before, after);
  std::map<std::string, std::pair<std::string, unsigned>> probed;
  for (const Profile* profile : {&before, &after}) {
    for (const pb::Probe& probe : profile->header.probes()) {
      auto& [name, sides] = probed[keys.Of(probe)];
      name = NameOf(probe);
      sides |= profile == &before ? 1 : 2;
    }
  }
  std::vector<std::string> lonely;
  for (const auto& [key, entry] : probed) {
    if (entry.second != 3) lonely.push_back(entry.first);
  }
  if (!lonely.empty())
    notices.push_back(fmt::format("only one of the two probed {}.", Several(lonely)));
  return notices;
}

std::vector<Change> ChangesOf(const Profile& before, const Profile& after, bool by_stack) {
  using Key =
      std::tuple<std::string, std::vector<Profile::Label>, std::vector<std::string_view>, bool>;
  struct Pair {
    const pb::Probe* probe = nullptr;
    std::array<Side, 2> sides;
  };
  const FunctionKeys keys(before, after);
  std::map<Key, Pair> pairs;
  for (const Profile* profile : {&before, &after}) {
    for (const Profile::Row& row : profile->rows) {
      std::vector<std::string_view> stack;
      for (size_t i = 0; by_stack && i < row.frames.size(); ++i)
        stack.push_back(profile->frames[row.frames[i]].name);
      Pair& pair = pairs[{keys.Of(profile->ProbeOf(row)), row.labels, std::move(stack),
                          by_stack && row.is_cut}];
      pair.probe = &profile->ProbeOf(row);
      for (Side& side : pair.sides) side.values.resize(row.values.size(), 0);
      Side& side = pair.sides[profile == &before ? 0 : 1];
      side.durations.Add(row.durations);
      for (size_t i = 0; i < row.values.size(); ++i) AddTo(side.values[i], row.values[i]);
    }
  }
  std::vector<Change> changes;
  for (const auto& [key, pair] : pairs) {
    const auto& [function, labels, stack, is_cut] = key;
    const auto [least, most] = std::minmax({pair.sides[0].values[after.chosen_weight].value_or(0),
                                            pair.sides[1].values[after.chosen_weight].value_or(0)});
    changes.push_back(
        {pair.probe, labels, stack, is_cut, MeasuresOf(pair.sides, after.weights), most - least});
  }
  // Where the weight is unchanged, as the count often is, the next measure decides.
  const auto rank = [](const Change& change) {
    const auto& next = change.measures[std::min<size_t>(1, change.measures.size() - 1)].values;
    const auto [least, most] = std::minmax({next[0].value_or(0), next[1].value_or(0)});
    return std::pair(change.size, most - least);
  };
  std::ranges::stable_sort(changes, std::greater(), rank);
  return changes;
}

}  // namespace pmud
