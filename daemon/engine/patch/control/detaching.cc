#include "daemon/engine/patch/control/detaching.h"

#include <algorithm>
#include <thread>

#include "common/clock.h"
#include "daemon/engine/patch/control/thread_numbers.h"
#include "daemon/engine/patch/memory/patch_table.h"
#include "daemon/engine/patch/process/removal.h"

namespace pmud {
namespace {

// A thread needs well under a microsecond to leave the agent, but may have to wait for a CPU.
constexpr int kMaxBriefRuns = 12;
constexpr uint64_t kFirstBriefRunNs = 100'000;
constexpr uint64_t kDetachPatienceNs = 5 * kNsPerSecond;
constexpr uint64_t kPauseBetweenHoldsNs = 20 * kNsPerMs;

Result<> DetachFromOne(Tracees& tracees, const SpacePointer& space, const PrepareRemoval& prepare) {
  if (!tracees.Hold(*space) || !prepare(space)) return Fail("it does not stop");
  PMUD_TRY(RemovePatches(tracees, *space));
  tracees.Detach(*space);
  return Ok{};
}

Result<> CleanOnThisThread(pid_t pid) {
  PMUD_ASSIGN(const std::unique_ptr<StopEvents> events, StopEvents::Create());
  events->SetTick(kFirstBriefRunNs);
  TraceeListener no_listener;
  Tracees tracees(*events, no_listener, Tracee::Role::kUntracedChild);
  PMUD_TRY(tracees.Seize(pid, Tracee::Role::kUntracedChild));
  const std::vector<pid_t> left = DetachFromAll(tracees, [](const SpacePointer&) { return true; });
  if (!left.empty()) return Fail("one of its threads does not stop");
  return Ok{};
}

}  // namespace

Result<> RemovePatches(Tracees& tracees, AddressSpace& space) {
  PMUD_ASSIGN(std::set<pid_t> inside, RestoreCode(space.memory, space.ListTids()));
  // A process that has been stopped, as by SIGSTOP, must stay so.
  const auto may_run = [&](pid_t tid) { return !tracees.at(tid).is_in_group_stop; };
  for (int run = 0; run < kMaxBriefRuns && std::ranges::any_of(inside, may_run); ++run) {
    if (!tracees.RunBriefly(space, inside, kFirstBriefRunNs << run))
      return Fail("it does not stop");
    PMUD_ASSIGN(inside, RestoreCode(space.memory, space.ListTids()));
  }
  RemoveThreadNumbers(space);
  if (!space.open_handlers.empty()) return AbandonAgents(space.memory, *space.tids.begin());
  if (!inside.empty()) return Ok{};
  Injector injector = tracees.InjectorFor(*space.tids.begin());
  // A seccomp filter may forbid this. Nothing leads to the mappings any more, so they do no harm.
  (void)UnmapAgents(space.memory, injector);
  return Ok{};
}

std::vector<pid_t> DetachFromAll(Tracees& tracees, const PrepareRemoval& prepare) {
  uint64_t deadline_ns = NowNs() + kDetachPatienceNs;
  // A process that cannot be stopped may go on forking, so only these buy more time.
  const std::set<SpacePointer> first_spaces = tracees.spaces();
  while (!tracees.spaces().empty() && NowNs() < deadline_ns) {
    // Processes may come and go meanwhile, so this works on a copy.
    const std::set<SpacePointer> spaces = tracees.spaces();
    for (const SpacePointer& space : spaces) {
      if (DetachFromOne(tracees, space, prepare).ok() || space->tids.empty()) {
        if (first_spaces.contains(space)) deadline_ns = NowNs() + kDetachPatienceNs;
        continue;
      }
      tracees.Release(*space);
      tracees.HandleEventsFor(kPauseBetweenHoldsNs);
    }
  }
  std::vector<pid_t> left;
  for (const SpacePointer& space : tracees.spaces()) left.push_back(space->pid);
  return left;
}

Result<uint64_t> CleanProcess(pid_t pid) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(pid));
  if (mappings.empty()) return uint64_t{0};
  PMUD_ASSIGN(const ProcessMemory memory,
              ProcessMemory::Open(LiveThreadOf(pid), ProcessMemory::Access::kRead));
  const std::vector<PatchTable> tables = ReadPatchTables(memory, mappings);
  if (tables.empty() && !HasInjectedCode(memory, mappings)) return uint64_t{0};

  // Whatever happens, the process runs on once the thread that has seized it ends.
  Result<> cleaned;
  std::thread([&] { cleaned = CleanOnThisThread(pid); }).join();
  if (!cleaned.ok()) return cleaned.error();
  const auto changes_code = [](const pmud_undo& undo) { return undo.bytes > 0; };
  uint64_t patches = 0;
  for (const PatchTable& table : tables)
    patches += std::ranges::count_if(table.undos, changes_code);
  return patches;
}

}  // namespace pmud
