#include "client/replay/reading/merged_header.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"

namespace pmud {
namespace {

// What must be added to a time on the samples' clock to get the time on the wall clock.
uint64_t WallOffset(const pb::Header& header) {
  return header.start_wall_ns() - header.start_time_ns();
}

void MergeSettings(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  const pb::Header& first = *traces[0].header;
  pb::Header& header = merged.header;
  header.set_subject(first.subject());
  header.set_no_inline(true);
  header.set_names_containers(true);
  std::vector<std::string> without_calls;
  bool differ_in_sampling = false;
  for (const NamedHeader& trace : traces) {
    const pb::Header& own = *trace.header;
    header.set_max_stack(std::max(header.max_stack(), own.max_stack()));
    header.set_no_inline(header.no_inline() && own.no_inline());
    if (own.pairs_by_key()) header.set_pairs_by_key(true);
    if (!own.names_containers()) header.set_names_containers(false);
    if (own.subject() != first.subject()) header.clear_subject();
    header.mutable_targets()->MergeFrom(own.targets());
    if (!own.has_returns()) without_calls.push_back(trace.name);
    if (SampleEvery(own) != SampleEvery(first)) differ_in_sampling = true;
  }
  if (without_calls.empty()) {
    header.mutable_returns();  // Its presence says that the samples are whole calls.
  } else if (without_calls.size() < traces.size()) {
    merged.notices.push_back(fmt::format(
        "calls are shown as hits, without durations or counters, because of {}, made without -r.",
        Several(without_calls)));
  }
  if (differ_in_sampling) {
    merged.notices.emplace_back(
        "the recordings differ in --sample, so their shares are not comparable.");
  }
  header.set_sample_every(differ_in_sampling ? 0 : first.sample_every());
}

void MergeWhy(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  std::vector<std::string> without_why;
  pb::WhySettings why;
  for (const NamedHeader& trace : traces) {
    const pb::Header& own = *trace.header;
    if (!own.has_why() || !own.has_returns()) without_why.push_back(trace.name);
    why.set_max_stack(std::max(why.max_stack(), own.why().max_stack()));
    why.set_sample_period_ns(own.why().sample_period_ns());
  }
  if (without_why.empty()) {
    *merged.header.mutable_why() = why;
  } else if (without_why.size() < traces.size()) {
    merged.notices.push_back(
        fmt::format("where the time went is not shown, because of {}, made without --why.",
                    Several(without_why)));
  }
}

// Views add up the probes that have the same names. A function should be one row wherever its file
// lay and whatever the user called that file, so each probe takes the label and the path of the
// first probe that shares its file's base name, or else its label. Equal probes of different
// traces then become one, so that a hundred hosts do not make a header a hundred times as large.
void MergeProbes(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  using FirstProbes = std::map<std::string_view, const pb::Probe*>;
  FirstProbes by_base_name;
  FirstProbes by_label;
  const auto first_with = [](FirstProbes& firsts, std::string_view key, const pb::Probe* probe) {
    return firsts.try_emplace(key, probe).first->second;
  };
  std::map<std::string, std::vector<uint32_t>> indexes_by_content;
  for (size_t i = 0; i < traces.size(); ++i) {
    // The compiler's copies of a function are equal probes of one trace. Those stay apart.
    std::map<std::string_view, size_t> copies_seen;
    const auto& probes = traces[i].header->probes();
    std::map<std::string_view, std::set<std::string_view>> labels_of_base_name;
    for (const pb::Probe& probe : probes)
      labels_of_base_name[BaseName(probe.path())].insert(probe.file());
    for (const pb::Probe& probe : probes) {
      const std::string_view base_name = BaseName(probe.path());
      // One recording may probe two files of one name under different labels. Those stay apart.
      const bool is_ambiguous = labels_of_base_name[base_name].size() > 1;
      const pb::Probe* model = is_ambiguous ? &probe : first_with(by_base_name, base_name, &probe);
      model = first_with(by_label, model->file(), model);
      pb::Probe copy = probe;
      copy.set_file(model->file());
      copy.set_path(model->path());
      auto& [content, indexes] = *indexes_by_content.try_emplace(copy.SerializeAsString()).first;
      const size_t copy_number = copies_seen[content]++;
      if (copy_number == indexes.size()) {
        indexes.push_back(merged.header.probes_size());
        *merged.header.add_probes() = std::move(copy);
      }
      merged.parts[i].probes.push_back(indexes[copy_number]);
    }
  }
}

// With -r a counter counts within each call, and without it between hits. The two cannot be mixed,
// so only the kind that the merged trace has is kept.
void MergeCounters(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  auto& names = *merged.header.mutable_counters();
  std::set<std::string> dropped;
  for (size_t i = 0; i < traces.size(); ++i) {
    const pb::Header& own = *traces[i].header;
    const bool is_same_kind = own.has_returns() == merged.header.has_returns();
    for (const std::string& name : own.counters()) {
      const auto found = std::find(names.begin(), names.end(), name);
      const auto index = static_cast<uint32_t>(found - names.begin());
      std::optional<uint32_t> merged_index;
      if (index >= kMaxCounters) {
        dropped.insert(name);
      } else if (is_same_kind) {
        if (found == names.end()) *names.Add() = name;
        merged_index = index;
      }
      merged.parts[i].counters.push_back(merged_index);
    }
  }
  if (!dropped.empty()) {
    merged.notices.push_back(fmt::format("left out {}, since a view has at most {} counters.",
                                         Several({dropped.begin(), dropped.end()}), kMaxCounters));
  }
}

void TakeLesserCost(const pb::Cost& other, bool has_same_counters, pb::Cost& cost) {
  cost.set_ns(std::min(cost.ns(), other.ns()));
  if (!has_same_counters || cost.counters_size() != other.counters_size()) cost.clear_counters();
  for (int i = 0; i < cost.counters_size(); ++i)
    cost.set_counters(i, std::min(cost.counters(i), other.counters(i)));
}

// Takes the least of each cost, so that the probes' overhead is never overstated. If one recording
// has no costs at all, they are unknown.
void MergeCosts(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  pb::Returns& costs = *merged.header.mutable_returns();
  costs = traces[0].header->returns();
  for (const NamedHeader& trace : traces) {
    const pb::Header& header = *trace.header;
    const pb::Returns& own = header.returns();
    if (!own.has_trap() && !own.has_hooks()) {
      costs.Clear();
      return;
    }
    const bool has_cheaper_hooks =
        !costs.has_hooks() || own.hooks().further_ns() < costs.hooks().further_ns();
    const bool has_same_counters = std::ranges::equal(header.counters(), merged.header.counters());
    if (own.has_hooks() && has_cheaper_hooks) *costs.mutable_hooks() = own.hooks();
    if (costs.has_hooks() && !has_same_counters) {
      costs.mutable_hooks()->clear_own_counts();
      costs.mutable_hooks()->clear_further_counts();
    }
    if (!own.has_trap()) continue;
    if (!costs.has_trap()) {
      *costs.mutable_trap() = own.trap();
      *costs.mutable_step() = own.step();
    }
    TakeLesserCost(own.trap(), has_same_counters, *costs.mutable_trap());
    TakeLesserCost(own.step(), has_same_counters, *costs.mutable_step());
  }
}

// The merged trace is on the clock of the recording that began first.
void MergeClocks(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  const auto start_of = [](const NamedHeader& trace) { return FirstWallNs(*trace.header); };
  const pb::Header& base = *std::ranges::min(traces, {}, start_of).header;
  merged.header.set_start_time_ns(FirstTimeNs(base));
  merged.header.set_start_wall_ns(FirstWallNs(base));
  for (size_t i = 0; i < traces.size(); ++i) {
    const pb::Header& own = *traces[i].header;
    const std::string& boot_id = own.origin().boot_id();
    // Recordings of one boot share the samples' clock. Others are lined up by their wall clocks.
    const bool is_same_boot = !boot_id.empty() && boot_id == base.origin().boot_id();
    if (!is_same_boot) merged.parts[i].shift_ns = WallOffset(own) - WallOffset(base);
  }
}

bool IsOfCluster(const pb::Header& header) {
  const auto& invocation = header.origin().invocation();
  return !invocation.empty() && invocation[0] == "kubectl";
}

void MergeHosts(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  std::set<std::string> hosts;
  for (size_t i = 0; i < traces.size(); ++i) {
    merged.parts[i].host = traces[i].header->origin().host();
    merged.parts[i].is_of_cluster = IsOfCluster(*traces[i].header);
    hosts.insert(merged.parts[i].host);
    if (hosts.size() > 1 || merged.parts[i].is_of_cluster) merged.has_several_hosts = true;
  }
  merged.header.mutable_origin()->set_host(Several({hosts.begin(), hosts.end()}));
}

// Two recordings are of one trace if they began on one host at one moment, as two windows of a
// flight recorder did.
void WarnOfDuplicates(const std::vector<NamedHeader>& traces, MergedHeader& merged) {
  std::map<std::string, std::map<uint64_t, const NamedHeader*>> by_host_and_start;
  for (const NamedHeader& trace : traces) {
    const pb::Header& own = *trace.header;
    const NamedHeader*& first = by_host_and_start[own.origin().host()][own.start_wall_ns()];
    if (first == nullptr) {
      first = &trace;
      continue;
    }
    merged.notices.push_back(
        fmt::format("{} and {} are of the same trace, so what both hold counts twice.", first->name,
                    trace.name));
  }
}

}  // namespace

MergedHeader MergeHeaders(const std::vector<Recording*>& recordings) {
  if (recordings.size() == 1) {
    const pb::Header& header = *recordings[0]->header();
    return {.header = header, .has_several_hosts = IsOfCluster(header)};
  }
  std::vector<NamedHeader> traces;
  traces.reserve(recordings.size());
  for (const Recording* recording : recordings)
    traces.push_back({recording->name(), &*recording->header()});
  return MergeNamedHeaders(traces);
}

MergedHeader MergeNamedHeaders(const std::vector<NamedHeader>& traces) {
  MergedHeader merged{.parts = std::vector<MergedHeader::Part>(traces.size())};
  MergeSettings(traces, merged);
  MergeWhy(traces, merged);
  MergeProbes(traces, merged);
  MergeCounters(traces, merged);
  if (merged.header.has_returns()) MergeCosts(traces, merged);
  MergeClocks(traces, merged);
  MergeHosts(traces, merged);
  WarnOfDuplicates(traces, merged);
  return merged;
}

}  // namespace pmud
