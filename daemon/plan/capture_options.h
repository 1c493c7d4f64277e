// What a source of hits is asked to do.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "abi/calls.h"
#include "daemon/access/budget.h"
#include "daemon/access/rights.h"
#include "daemon/threads/counter_event.h"

namespace pmud {

struct ProbeSite {
  int file = -1;  // a descriptor that stays open until the source is muted
  uint64_t offset = 0;
  uint64_t semaphore = 0;  // its offset in the file, or 0
  pmud_site role{.weight = PMUD_TRAP, .is_entry = 1};

  // Its values may be in memory that is not resident.
  bool may_fault = false;
  // Of an exit: the offset that it jumps to, if that is fixed, and the one probe that needs it.
  std::optional<uint64_t> target;
  std::optional<uint32_t> owner;
};

// Code whose exits are probed, so that a call may go on there.
struct JumpTarget {
  int file = -1;
  uint64_t offset = 0;
};

struct TargetProcess {
  pid_t pid = 0;
  bool from_exec = false;
};

// The most that may be added while a trace runs.
inline constexpr size_t kMaxLateSites = 32'768;

// Of the calls in progress that a confined caller's session holds, so that its tables fit a quota.
inline constexpr size_t kMaxConfinedCalls = 131'072;

struct CaptureOptions {
  // A probe's number is its index here. Sites that are only exits come after all probes.
  std::vector<ProbeSite> sites;
  std::vector<JumpTarget> jump_targets;
  std::vector<pmud_op> steps;
  std::vector<uint32_t> patterns;

  std::vector<TargetProcess> targets;  // none for every process
  std::vector<pid_t> ignored;
  std::vector<CounterEvent> counters;
  // Nobody asked for these by name, so the trace goes on where a CPU cannot count them.
  bool counters_are_optional = false;

  // What follows from the other members is filled in later.
  pmud_config config{};
  // Some site may_fault, or one that is added later may.
  bool touches = false;
  bool use_uprobe_multi = true;
  // The daemon is the target, and every call returns.
  bool is_trial = false;

  // A confined caller's probes go only into their own processes, and come out of this budget.
  Rights rights;
  Budget probe_budget;
  Share ring_share;
  Budget table_budget;  // in bytes

  // In place of every process, it traces each that the caller may.
  bool finds_targets() const { return rights.is_confined() && targets.empty(); }
  bool traces_everyone() const { return !rights.is_confined() && targets.empty(); }
  size_t CountProbes() const;
  bool has_uretprobes() const {
    return std::ranges::any_of(
        sites, [](const ProbeSite& site) { return site.role.exit == PMUD_EXIT_URETPROBE; });
  }
  size_t max_calls() const { return rights.is_confined() ? kMaxConfinedCalls : PMUD_FAR_CALLS; }
};

inline size_t CaptureOptions::CountProbes() const {
  size_t count = 0;
  while (count < sites.size() && sites[count].role.is_entry != 0) ++count;
  return count;
}

}  // namespace pmud
