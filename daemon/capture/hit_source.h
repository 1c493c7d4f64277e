// Where a session gets its hits. Uprobes are one source; the session knows only this interface.
//
// A source begins muted. Calls marked "blocks" wait for the kernel and belong on a worker thread;
// they may overlap with the others, but not with each other.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bpf/shared.h"
#include "common/result.h"
#include "daemon/capture/counter_event.h"
#include "daemon/capture/stack_copy.h"

namespace pmud {

// A probe's number is its index in CaptureOptions::sites.
struct ProbeSite {
  int file = -1;  // a descriptor that stays open until the source is muted
  uint64_t offset = 0;
};

struct TargetProcess {
  pid_t pid = 0;
  bool from_exec = false;
};

struct CaptureOptions {
  std::vector<ProbeSite> sites;
  std::vector<TargetProcess> targets;  // none for every process
  bool follow = false;
  std::vector<pid_t> ignored;

  uint32_t max_stack = 0;
  std::vector<CounterEvent> counters;
  pmud_output output = PMUD_OUTPUT_RECORDS;
  bool by_pid = false;
  bool by_comm = false;

  uint64_t ring_bytes = 0;  // a power of two
  uint32_t sample_every = 0;
  uint64_t max_rate = 0;
  bool use_uprobe_multi = true;
};

// Valid until the next Read.
struct RawHit {
  const pmud_hit& head;
  std::span<const __u64> counts;

  // One or the other: the frames whose numbers were taught, or a stack that is yet to be walked.
  std::span<const uint32_t> frames;
  const StackCopy* copy = nullptr;
};

class HitHandler {
 public:
  virtual ~HitHandler() = default;

  // Returns whether to go on reading.
  virtual bool OnHit(const RawHit& hit) = 0;
};

struct Group {
  pmud_group_key key;
  pmud_group totals;
};

struct Totals {
  std::vector<pmud_tally> by_probe;
  std::vector<Group> groups;
  uint64_t untraced_children = 0;
  uint64_t unfollowed_children = 0;
  std::vector<uint32_t> runaways;
};

// What Repair did.
struct Repairs {
  // The probes that it removed: those over the rate, and the first of each file that has a writer.
  std::vector<uint32_t> runaways;
  std::vector<uint32_t> overwritten;
  bool none_left = false;

  // The probes now sit in every process.
  bool widened = false;

  // Blocks, perhaps for minutes, to take what was removed out of the targets.
  std::function<void()> clean_up;
};

class HitSource {
 public:
  virtual ~HitSource() = default;

  // Blocks. Returns the probes that the kernel refused.
  virtual Result<std::vector<uint32_t>> Attach() = 0;
  virtual Result<> Arm() = 0;
  virtual void Mute() = 0;
  // Blocks.
  virtual void Detach() = 0;

  // Repair blocks.
  virtual bool NeedsRepair() const = 0;
  virtual Result<Repairs> Repair() = 0;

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
  virtual Result<uint64_t> StampOf(int file) = 0;
  virtual void Teach(const pmud_rule& rule) = 0;

  virtual Totals ReadTotals() const = 0;
};

// Blocks.
Result<std::unique_ptr<HitSource>> MakeUprobeSource(CaptureOptions options);

}  // namespace pmud
