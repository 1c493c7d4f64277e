// Where a session gets its hits. Uprobes are one source; the session knows only this interface.
//
// A source begins muted. Calls marked "blocks" wait for the kernel and belong on a worker thread;
// they may overlap with the others, but not with each other.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "abi/bpf/calls.h"
#include "abi/bpf/settings.h"
#include "abi/bpf/threads.h"
#include "common/result.h"
#include "daemon/plan/instrumentation.h"
#include "daemon/stacks/stack_copy.h"

namespace pmud {

inline constexpr size_t kMaxLateSites = 32'768;
inline size_t MaxCalls(const Instrumentation& plan) {
  return plan.rights.is_confined() ? 131'072 : PMUD_FAR_CALLS;
}
inline bool HasUretprobes(const Instrumentation& plan) {
  return std::ranges::any_of(
      plan.sites, [](const ProbeSite& site) { return site.action.exit == PMUD_EXIT_URETPROBE; });
}

// Valid during OnHit. `copy` stays so until the next Read.
struct RawHit {
  const pmud_hit& head;
  std::span<const __u64> counts;

  // One or the other: the frames whose numbers were taught, or a stack that is yet to be walked.
  std::span<const uint32_t> frames;
  const StackCopy* copy = nullptr;

  // Null unless the session keeps slots. It has only that many.
  const pmud_values* values = nullptr;
  std::span<std::string> blobs;  // by slot; they may be moved away
  // Null unless it is a call, whose stack came earlier.
  const pmud_ending* ending = nullptr;

  // It is no hit, and only says which stack head.stack_hash means.
  bool names_stack() const {
    return head.type == PMUD_RECORD_STACK || head.type == PMUD_RECORD_COPIED_STACK;
  }
};

class HitHandler {
 public:
  virtual ~HitHandler() = default;

  // Returns whether to go on reading.
  virtual bool OnHit(const RawHit& hit) = 0;
  // A call has jumped to code whose exits are not probed.
  virtual void OnJump(const pmud_jump& /*jump*/) {}
};

struct Group {
  pmud_group_key key;
  pmud_group totals;
};

struct Totals {
  std::vector<pmud_hit_counts> by_probe;
  std::vector<Group> groups;
  uint64_t untraced_children = 0;
  uint64_t unfollowed_children = 0;
  uint64_t late_processes = 0;
  uint64_t privileged_execs = 0;
  uint64_t trap_deaths = 0;
  std::vector<uint32_t> runaways;
  uint64_t calls_without_room = 0;
  uint64_t calls_too_deep = 0;
  uint64_t calls_not_timed = 0;
  // Still under way at the end, and in no tally, because the kernel would not report them.
  uint64_t calls_not_ended = 0;
};

// What Repair did.
struct Repairs {
  // What it removed for good: the probes over the rate, and all in the files that have changed.
  std::vector<uint32_t> runaways;
  std::vector<int> overwritten;
  bool none_left = false;

  // The files whose probes it took out for a writer, and those that have theirs back.
  std::vector<int> paused;
  std::vector<int> resumed;

  // The probes now sit in every process.
  bool widened = false;
  // They were placed again, on another thread of their process.
  bool moved = false;
  // They went quiet, and the trace ended before either could be done.
  bool stayed_quiet = false;
  // For those three: how long hits may have been missed, if that is known.
  std::optional<uint64_t> gap_ns;
  // Why a new process could not be given its probes.
  std::string refusal;

  // Blocks, perhaps for minutes, to take what was removed out of the targets.
  std::function<void()> clean_up;
};

class HitSource {
 public:
  virtual ~HitSource() = default;

  // Blocks. Returns the sites that the kernel refused.
  virtual Result<std::vector<uint32_t>> Attach() = 0;
  virtual Result<> Arm() = 0;
  // Calls that are under way may still end, until their last review.
  virtual void Mute() = 0;
  virtual void FreeCounters() = 0;
  // Blocks.
  virtual void Detach() = 0;

  // Repair blocks.
  virtual bool NeedsRepair() = 0;
  virtual Result<Repairs> Repair() = 0;
  // Signals an edge when a repair is urgent.
  virtual int alarm_fd() const = 0;
  // These two may not overlap with a call that blocks. The first is for the end of the trace, and
  // says what would have needed a repair.
  virtual Repairs Unrepaired() const = 0;
  virtual std::vector<std::string> TakeNotices() = 0;
  // Whether some probes have been out since a call began, so that it may have returned unseen.
  virtual bool MayHaveMissedExit(uint64_t entry_ns) const = 0;

  // Blocks. Probes more exits, and then lets calls go on in the code that has them.
  virtual Result<> Follow(std::span<const ProbeSite> exits,
                          std::span<const JumpTarget> targets) = 0;
  // The next jump to this target is reported again.
  virtual void ForgetJump(const pmud_jump& jump) = 0;

  // Blocks. Finds the calls that no exit will end; the last time, all that are left.
  virtual std::vector<pmud_verdict> ReviewCalls(bool is_last) = 0;
  // Turns some of them into hits. It leaves the rest until the hits have been read.
  virtual void EndCalls(std::deque<pmud_verdict>& verdicts) = 0;
  // Calls that take longer come as hits, and are not counted in groups.
  virtual void SetSlowestFloor(uint64_t ns) = 0;

  // Whether processes other than the targets trap too.
  virtual bool traps_everyone() const = 0;
  virtual void Ignore(pid_t pid) = 0;
  virtual size_t CountLiveTargets() const = 0;

  // Returns false if the handler stopped it, and true once nothing is left.
  virtual bool Read(HitHandler& handler) = 0;
  // After AskToBeWoken, this signals an edge when there is much to read, or something urgent.
  virtual int wake_fd() const = 0;
  virtual void AskToBeWoken() = 0;

  // The stamp that rules for this file must be keyed by.
  virtual Result<uint64_t> VersionOf(int file) = 0;
  virtual void Teach(const pmud_rule& rule) = 0;

  virtual Totals ReadTotals() const = 0;
};

// Blocks.
Result<std::unique_ptr<HitSource>> MakeUprobeSource(Instrumentation options);

}  // namespace pmud
