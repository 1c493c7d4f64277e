#include "client/views/profile/wall_time.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "client/views/profile/nested_calls.h"

namespace pmud {
namespace {

// Where something happened: the keys of --by, the stack, and the name of the frame below that.
using WallPlace = std::tuple<std::vector<Profile::Label>, const Stack*, std::string_view>;

}  // namespace

// The three times are made weights for a moment, since nesting works the same for any weight.
void WallTime::CountNestedCallsOnce() {
  const size_t first = profile_.weights.size();
  profile_.weights.insert(profile_.weights.end(), 3, {.is_inclusive = true});
  for (size_t i = 0; i < whys_.size(); ++i) {
    std::vector<std::optional<uint64_t>>& values = profile_.rows[i].values;
    values.insert(values.end(), {whys_[i].running_ns, whys_[i].runnable_ns, whys_[i].unknown_ns});
  }
  pmud::CountNestedCallsOnce(profile_);
  profile_.weights.resize(first);
  for (Profile::Row& row : profile_.rows) {
    own_.push_back({row.self[first], row.self[first + 1], row.self[first + 2]});
    row.values.resize(first);
    row.self.resize(first);
  }
}

// Without a stack, it goes below the call's own.
Profile::Row WallTime::RowBelow(size_t row, const Stack* stack, std::string_view leaf,
                                const FrameNumbers& numbers) const {
  const Profile::Row& call = profile_.rows[row];
  Profile::Row below{.probe = call.probe,
                     .labels = call.labels,
                     .frames = call.frames,
                     .is_cut = call.is_cut,
                     .is_inside_call = true};
  numbers.set_stack(stack, below);
  if (!leaf.empty())
    below.frames.insert(below.frames.begin(), numbers.of_name(fmt::format("[{}]", leaf)));
  return below;
}

void WallTime::AddRow(Profile::Row row, uint64_t ns) {
  if (ns == 0) return;
  row.values.assign(profile_.weights.size(), 0);
  row.self.assign(profile_.weights.size(), 0);
  row.values[weight_] = ns;
  row.self[weight_] = ns;
  profile_.rows.push_back(std::move(row));
}

// Each probed call around a wait reports it, and the outermost reports the most.
void WallTime::AddWaits(const FrameNumbers& numbers) {
  struct Report {
    uint64_t ns = 0;
    size_t row = 0;
    size_t order = 0;
  };
  std::map<WallPlace, Report> largest;
  for (size_t row = 0; row < whys_.size(); ++row) {
    std::map<WallPlace, uint64_t> own;
    TimeByKind without_stack = whys_[row].blocked_ns;
    for (const Wait& wait : whys_[row].waits) {
      if (wait.stack == nullptr) continue;
      const WallPlace place{profile_.rows[row].labels, wait.stack, WaitKindName(wait.kind)};
      const uint64_t ns = own[place] += wait.duration_ns;
      without_stack[wait.kind] -= std::min(without_stack[wait.kind], wait.duration_ns);
      Report& report = largest.try_emplace(place, Report{.order = largest.size()}).first->second;
      if (ns > report.ns) report = {ns, row, report.order};
    }
    for (int kind = 0; kind < pb::Wait::Kind_ARRAYSIZE; ++kind) {
      if (without_stack[kind] == 0) continue;
      const std::string_view name = WaitKindName(static_cast<pb::Wait::Kind>(kind));
      AddRow(RowBelow(row, nullptr, name, numbers), without_stack[kind]);
    }
  }
  // The order of the places depends on addresses, and that of the rows must not.
  std::vector<const std::pair<const WallPlace, Report>*> in_order(largest.size());
  for (const auto& entry : largest) in_order[entry.second.order] = &entry;
  for (const auto* entry : in_order) {
    const auto& [labels, stack, kind] = entry->first;
    AddRow(RowBelow(entry->second.row, stack, kind, numbers), entry->second.ns);
  }
}

// A sample is reported by each probed call around it too, but it is the innermost one's own time.
void WallTime::AddSamples(const FrameNumbers& numbers) {
  const auto place_of = [this](size_t row, const Activity& activity) {
    return WallPlace{profile_.rows[row].labels, activity.stack, activity.in_kernel};
  };
  const auto depth_of = [this](size_t row) { return profile_.rows[row].frames.size(); };
  std::map<WallPlace, size_t> innermost_depths;
  for (size_t row = 0; row < whys_.size(); ++row) {
    for (const Activity& activity : whys_[row].profile) {
      size_t& depth = innermost_depths[place_of(row, activity)];
      depth = std::max(depth, depth_of(row));
    }
  }
  for (size_t row = 0; row < whys_.size(); ++row) {
    std::vector<const Activity*> own_activities;
    __uint128_t samples_left = 0;
    for (const Activity& activity : whys_[row].profile) {
      const bool is_own = innermost_depths[place_of(row, activity)] == depth_of(row);
      if (activity.samples == 0 || (activity.stack != nullptr && !is_own)) continue;
      own_activities.push_back(&activity);
      samples_left += activity.samples;
    }
    uint64_t left_ns = own_[row].running_ns;
    for (const Activity* activity : own_activities) {
      const auto ns =
          static_cast<uint64_t>(__uint128_t{left_ns} * activity->samples / samples_left);
      AddRow(RowBelow(row, activity->stack, activity->in_kernel, numbers), ns);
      left_ns -= ns;
      samples_left -= activity->samples;
    }
    profile_.rows[row].self[weight_] = left_ns;
  }
}

void WallTime::AddRows(const FrameNumbers& numbers) {
  AddSamples(numbers);
  AddWaits(numbers);
  for (size_t row = 0; row < whys_.size(); ++row) {
    if (own_[row].runnable_ns > 0)
      AddRow(RowBelow(row, nullptr, "runnable", numbers), own_[row].runnable_ns);
    if (own_[row].unknown_ns > 0)
      AddRow(RowBelow(row, nullptr, "unexplained", numbers), own_[row].unknown_ns);
  }
}

}  // namespace pmud
