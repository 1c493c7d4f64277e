#include "client/replay/reading/merged_header.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"

namespace pmud {
namespace {

uint64_t WallOffset(const pb::Header& header) {
  return header.start_wall_ns() - header.start_time_ns();
}

// A function is the same in each, wherever its file lay and whatever it was called by.
void MergeProbes(const std::vector<Recording*>& recordings, MergedHeader& merged) {
  std::map<std::string_view, const pb::Probe*> by_name;
  std::map<std::string_view, const pb::Probe*> by_label;
  for (size_t i = 0; i < recordings.size(); ++i) {
    merged.parts[i].first_probe = merged.header.probes_size();
    const auto& probes = recordings[i]->header()->probes();
    std::map<std::string_view, std::set<std::string_view>> labels;  // by the file's name
    for (const pb::Probe& probe : probes) labels[BaseName(probe.path())].insert(probe.file());
    for (const pb::Probe& probe : probes) {
      const std::string_view name = BaseName(probe.path());
      const pb::Probe* first =
          labels[name].size() > 1 ? &probe : by_name.try_emplace(name, &probe).first->second;
      first = by_label.try_emplace(first->file(), first).first->second;
      pb::Probe& copy = *merged.header.add_probes() = probe;
      copy.set_file(first->file());
      copy.set_path(first->path());
    }
  }
}

// Between hits and within calls, one event counts different things, so only one kind is kept.
void MergeCounters(const std::vector<Recording*>& recordings, MergedHeader& merged) {
  auto& names = *merged.header.mutable_counters();
  std::set<std::string> dropped;
  for (size_t i = 0; i < recordings.size(); ++i) {
    const pb::Header& own = *recordings[i]->header();
    for (const std::string& name : own.counters()) {
      const auto index = std::find(names.begin(), names.end(), name) - names.begin();
      const bool is_alike = own.has_returns() == merged.header.has_returns();
      const bool fits = static_cast<size_t>(index) < kMaxCounters;
      if (is_alike && fits && index == names.size()) *names.Add() = name;
      if (!fits) dropped.insert(name);
      merged.parts[i].counters.push_back(is_alike && fits ? static_cast<int>(index) : -1);
    }
  }
  if (!dropped.empty()) {
    merged.notices.push_back(fmt::format("left out {}, since a view has at most {} counters.",
                                         Several({dropped.begin(), dropped.end()}), kMaxCounters));
  }
}

// The least of each, so that the probes' share is never overstated.
void MergeCosts(const std::vector<Recording*>& recordings, MergedHeader& merged) {
  pb::Returns& costs = *merged.header.mutable_returns() = recordings[0]->header()->returns();
  for (size_t i = 0; i < recordings.size() && costs.has_trap(); ++i) {
    const pb::Header& own = *recordings[i]->header();
    if (!own.returns().has_trap()) return costs.Clear();
    const bool has_same_counters = std::ranges::equal(own.counters(), merged.header.counters());
    for (const auto& [cost, other] : {std::pair(costs.mutable_trap(), &own.returns().trap()),
                                      {costs.mutable_step(), &own.returns().step()}}) {
      cost->set_ns(std::min(cost->ns(), other->ns()));
      if (!has_same_counters || cost->counters_size() != other->counters_size())
        cost->clear_counters();
      for (int counter = 0; counter < cost->counters_size(); ++counter)
        cost->set_counters(counter, std::min(cost->counters(counter), other->counters(counter)));
    }
  }
}

void MergeOrigins(const std::vector<Recording*>& recordings, MergedHeader& merged) {
  const pb::Header& base = *(*std::ranges::min_element(recordings, {}, [](const Recording* own) {
                              return FirstWallNs(*own->header());
                            }))->header();
  pb::Header& header = merged.header;
  header.set_start_time_ns(FirstTimeNs(base));
  header.set_start_wall_ns(FirstWallNs(base));
  std::set<std::string> hosts;
  std::map<std::pair<std::string, uint64_t>, const Recording*> traces;
  for (size_t i = 0; i < recordings.size(); ++i) {
    const pb::Header& own = *recordings[i]->header();
    const pb::Origin& origin = own.origin();
    if (origin.boot_id().empty() || origin.boot_id() != base.origin().boot_id())
      merged.parts[i].shift_ns = WallOffset(own) - WallOffset(base);
    hosts.insert(origin.host());
    const auto [same, is_new] =
        traces.try_emplace({origin.host(), own.start_wall_ns()}, recordings[i]);
    if (is_new) continue;
    merged.notices.push_back(
        fmt::format("{} and {} are of the same trace, so what both hold counts twice.",
                    same->second->name(), recordings[i]->name()));
  }
  merged.has_several_hosts = hosts.size() > 1;
  header.mutable_origin()->set_host(Several({hosts.begin(), hosts.end()}));
}

}  // namespace

MergedHeader MergeHeaders(const std::vector<Recording*>& recordings) {
  const pb::Header& first = *recordings[0]->header();
  if (recordings.size() == 1) return {first};
  MergedHeader merged{.parts = std::vector<MergedHeader::Part>(recordings.size())};
  pb::Header& header = merged.header;
  header.set_subject(first.subject());
  header.set_no_inline(true);
  std::vector<std::string> without_calls;
  bool differ_in_sampling = false;
  for (const Recording* recording : recordings) {
    const pb::Header& own = *recording->header();
    header.set_max_stack(std::max(header.max_stack(), own.max_stack()));
    header.set_no_inline(header.no_inline() && own.no_inline());
    if (own.subject() != first.subject()) header.clear_subject();
    if (!own.has_returns()) without_calls.push_back(recording->name());
    differ_in_sampling |= SampleEvery(own) != SampleEvery(first);
  }
  if (without_calls.empty()) header.mutable_returns();
  if (!without_calls.empty() && without_calls.size() < recordings.size()) {
    merged.notices.push_back(fmt::format(
        "calls are shown as hits, without durations or counters, because of {}, made without -r.",
        Several(without_calls)));
  }
  if (differ_in_sampling)
    merged.notices.emplace_back(
        "the recordings differ in --sample, so their shares are not comparable.");
  header.set_sample_every(differ_in_sampling ? 0 : first.sample_every());
  MergeProbes(recordings, merged);
  MergeCounters(recordings, merged);
  if (header.has_returns()) MergeCosts(recordings, merged);
  MergeOrigins(recordings, merged);
  return merged;
}

}  // namespace pmud
