// Loads one session's copy of the BPF object that is built into the daemon.
//
// The object holds both the scheduler hooks, which the thread monitor attaches, and the programs
// that run at a uprobe, since the two share their maps. It is loaded in two steps, so that a user
// of the hooks alone never pays for verifying the rest:
//
//   PendingRing ring = CreateRingInBackground(bytes);
//   PMUD_ASSIGN(auto object, BpfObject::Load(plan, BpfObject::Use::kTrace));   // Maps and hooks.
//   PMUD_ASSIGN(Fd ring_map, ring.get());
//   PMUD_ASSIGN(HitPrograms programs, object->LoadHitPrograms(ring_map.get(), std::nullopt));
//
// The plan's settings are constants to the verifier, which drops the code that a session never
// uses.
#pragma once

#include <future>
#include <memory>
#include <optional>

#include "abi/bpf/settings.h"
#include "common/os/fd.h"
#include "common/result.h"
#include "daemon/plan/instrumentation.h"

struct bpf_program;
struct probe_bpf;

namespace pmud {

// Clearing a ring's pages takes as long as BpfObject::Load, so the two are done at the same time.
using PendingRing = std::future<Result<Fd>>;
PendingRing CreateRingInBackground(uint64_t bytes);

// The programs that write to the ring. The last two exist only if the plan needs them.
struct HitPrograms {
  // Runs at every site.
  Fd record;
  // Runs before that, at sites whose values may be in pages that are not resident. The
  // fallback for older kernels has none.
  Fd prefault;
  // The daemon runs this itself, to report a call that will pass no exit.
  Fd end_call;
};

using ProbeSkeleton = std::unique_ptr<probe_bpf, void (*)(probe_bpf*)>;

class BpfObject {
 public:
  // A calibration probes only the daemon's own functions. Every call of those returns, so it needs
  // none of the tables and programs for calls that do not.
  enum class Use { kTrace, kCalibration };

  // Blocks. Creates the maps and loads the programs that do not use the ring. It attaches nothing.
  // If the session has an `earlier` object, --why learns of this one's calls through that.
  static Result<std::unique_ptr<BpfObject>> Load(const Instrumentation& plan, Use use,
                                                 const BpfObject* earlier = nullptr);

  // Blocks. `attach_type` is the kind of link that they are for, unless that is a perf event.
  Result<HitPrograms> LoadHitPrograms(int ring_map, std::optional<uint32_t> attach_type) const;
  // These block too. They load the programs that answer the patch engine's agent: see abi/gate.h.
  Result<Fd> LoadGateForRequests(const pmud_config& config, int ring_map,
                                 std::optional<uint32_t> attach_type) const;
  Result<Fd> LoadGateForMemory(int ring_map, std::optional<uint32_t> attach_type) const;
  // Blocks. Loads the programs of bpf/why/events.h, ready for probe_bpf__attach.
  Result<ProbeSkeleton> LoadForScheduler(uint32_t max_stack, int ring_map) const;

  probe_bpf& skeleton() const { return *skeleton_; }
  const pmud_config& config() const;
  // Where the programs look for their cookie, if the kernel gives them none.
  std::optional<int> cookie_map() const;
  // Running programs use this too, so read and write its fields atomically.
  pmud_state& state() const;

 private:
  BpfObject() = default;

  // This is declared first so that it is given back only after the maps have gone.
  Share table_share_;
  ProbeSkeleton skeleton_{nullptr, nullptr};
  bool reviews_calls_ = false;
  bool may_fault_ = false;
};

// Runs a program that is attached to nothing, and returns its result. Without a CPU it runs in the
// calling thread.
Result<uint32_t> RunProgram(const bpf_program* program, uint64_t argument = 0,
                            std::optional<int> cpu = std::nullopt);

}  // namespace pmud
