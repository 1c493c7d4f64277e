// The part of a plan that engines carry out: which instructions to probe, in which processes, and
// what to do at each hit. It names no engine, so every engine works from the same description.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "abi/hits.h"
#include "abi/sites.h"
#include "daemon/access/budget.h"
#include "daemon/access/rights.h"
#include "daemon/threads/counter_event.h"

namespace pmud {

// One instruction to probe. It is the entry of a probe, an exit of a function, or both. It may
// also, or only, begin or end a call of a function that --under names.
struct ProbeSite {
  // A descriptor of the file, which the plan keeps open until the trace has stopped.
  int file = -1;
  uint64_t offset = 0;
  // The file offset of a USDT marker's semaphore, or 0.
  uint64_t semaphore = 0;
  // What is to happen when a thread reaches the instruction.
  pmud_site action{.probe_cost = PMUD_TRAP, .is_entry = 1};

  // The values that are read here may be in memory that is not resident.
  bool may_fault = false;
  // If this exit is a direct jump, the file offset that it jumps to.
  std::optional<uint64_t> target;
  // If only one probe needs this exit, that probe. The exit is removed along with it.
  std::optional<uint32_t> owner;
};

// A function whose exits are probed, so that a call which tail-jumps to it is still seen to end.
struct JumpTarget {
  int file = -1;
  uint64_t offset = 0;
  // The file offsets of those exits.
  std::vector<uint64_t> exits;
};

struct TargetProcess {
  pid_t pid = 0;
  // The process is a target only from its next exec, as when the client starts a command.
  bool from_exec = false;
};

// What happens at a hit. These hold for all probes of a trace.
struct HitSettings {
  // The user has asked for the patch engine.
  bool prefers_patches = false;

  // Which hits are wanted. For each number, 0 means no restriction.
  uint32_t sample_every = 0;
  uint64_t max_rate = 0;  // in hits a second, beyond which a probe is removed
  uint64_t slower_than_ns = 0;
  // The children of targets become targets.
  bool follow = false;
  // Only hits within a call that some site begins, by pmud_site::begins_under, are wanted.
  bool has_under = false;

  // What is taken at a hit.
  uint32_t max_stack = 0;  // in frames; 0 means no stacks
  bool takes_python = false;
  uint32_t max_value_bytes = 0;
  uint32_t kept_registers = 0;  // the most that any site's program keeps

  // Each entry is paired with its exit, and reported as one call.
  bool returns = false;
  bool has_goroutines = false;
  // Strings and buffers are held back until it is known whether their call is wanted.
  bool holds_value_chunks = false;
  // Most calls will be rejected when they end, so their stacks are taken only then.
  bool takes_stacks_late = false;
  // Some entries are reported by themselves, at once. See enum pmud_samples.
  bool reports_entries = false;
  // For --why, the scheduler is watched while a thread is in a call, with stacks of so many frames.
  bool explains_calls = false;
  uint32_t why_max_stack = 0;

  // Whether hits are sent one by one or added up, and the room for those that wait to be read.
  pmud_output output = PMUD_OUTPUT_RECORDS;
  uint64_t buffer_bytes = 0;
  // The user did not choose that size, so an engine that takes memory only as needed may use more.
  bool buffer_is_default = false;

  // How hits are grouped when they are added up.
  bool by_stack = false;
  bool by_pid = false;
  bool by_tid = false;  // only with by_pid
  bool by_comm = false;
  bool by_cgroup = false;
  int key_values = 0;  // how many captured values are part of a group's key
  bool has_sum = false;
  // A call that may be among this many slowest is sent as a hit of its own.
  uint32_t slowest_calls = 0;
};

struct Instrumentation {
  // A probe's number is its index here. Sites that are only exits come after all the probes.
  std::vector<ProbeSite> sites;
  std::vector<JumpTarget> jump_targets;
  // The compiled expressions of all sites, and the text that they compare with.
  std::vector<pmud_op> ops;
  std::vector<uint32_t> patterns;
  // Some site may fault, or an exit that is added during the trace may.
  bool may_fault = false;

  // If there are no targets, every process is traced that the caller may trace.
  std::vector<TargetProcess> targets;
  std::vector<pid_t> ignored;
  // If there are any, only the processes in or below the cgroups with these ids are traced.
  std::vector<uint64_t> cgroups;

  std::vector<CounterEvent> counters;
  // The user did not name the counters, so the trace goes on where a CPU cannot count them.
  bool counters_are_optional = false;

  HitSettings settings;

  // A confined caller's probes go only into their own processes, and count against their quotas.
  Rights rights;
  Budget probe_budget;
  Budget table_budget;  // in bytes
  Share buffer_share;

  // A confined caller named no target, so the daemon looks for the processes that they may trace.
  bool finds_targets() const { return rights.is_confined() && targets.empty(); }
  bool traces_everyone() const { return !rights.is_confined() && targets.empty(); }

  size_t CountProbes() const {
    const auto first_exit = std::ranges::find_if(
        sites, [](const ProbeSite& site) { return site.action.is_entry == 0; });
    return first_exit - sites.begin();
  }
};

}  // namespace pmud
