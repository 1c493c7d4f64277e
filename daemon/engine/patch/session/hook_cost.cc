#include "daemon/engine/patch/session/hook_cost.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <numeric>
#include <thread>

#include "common/clock.h"
#include "common/os/memory_map.h"
#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/tsc_clock.h"
#include "daemon/engine/patch/ptrace/tracees.h"

// A function that is a `ret` with two hooks, as a stub would have it. Its arguments are the agent's
// address and that of the two hooks.
extern "C" void pmud_hooked_return(const void* agent, const pmud_hook* hooks);
asm(R"(
  .text
  .globl pmud_hooked_return
  .hidden pmud_hooked_return
pmud_hooked_return:
  .irp place, 0, 64
  lea \place(%rsi), %rax
  lea 1f(%rip), %rdx
  sub %rdx, %rax
  lea -128(%rsp), %rsp
  push %rax
  call *%rdi
1:
  lea 136(%rsp), %rsp
  .endr
  ret
)");

namespace pmud {
namespace {

constexpr size_t kTimedCalls = 1000;

// The service may not make memory executable, but may map a file so.
Result<> MapAgent(char* address, const AgentLayout& layout, const void* thread) {
  const Fd file(memfd_create("pmud-agent", MFD_CLOEXEC));
  std::string start(AgentImage());
  start.resize(offsetof(pmud_agent, settings));
  AppendBytes(start, layout.settings);
  AppendBytes(start, thread);
  static_assert(offsetof(pmud_agent, threads) ==
                offsetof(pmud_agent, settings) + sizeof(pmud_agent_settings));
  PMUD_TRY(WriteAll(file.get(), start));
  if (ftruncate(file.get(), sizeof(pmud_agent)) != 0 ||
      mmap(address, sizeof(pmud_agent), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file.get(),
           0) == MAP_FAILED) {
    return FailErrno("cannot map the agent");
  }
  return Ok{};
}

void CallAsFirstThread(const void* agent) {
  static_assert(sizeof(pmud_hook) == 64);
  const std::array<pmud_hook, 2> hooks{{{.is_entry = 1}, {.exit = PMUD_EXIT_RETURN}}};
  asm volatile("wrgsbase %0" : : "r"(uint64_t{1}));
  for (size_t call = 0; call < kTimedCalls; ++call) pmud_hooked_return(agent, hooks.data());
}

// Some calls are interrupted, which spoils a mean. Some TSCs go in steps of 10 ns, which spoils a
// median. So this is the mean of all but the largest tenth.
uint64_t UsualValue(std::vector<uint64_t> values) {
  std::ranges::sort(values);
  values.resize(values.size() - values.size() / 10);
  return std::reduce(values.begin(), values.end()) / values.size();
}

Result<> MapMemoryIn(pid_t child) {
  PMUD_ASSIGN(const std::unique_ptr<StopEvents> events, StopEvents::Create());
  events->SetTick(kNsPerMs);
  TraceeListener no_listener;
  Tracees tracees(*events, no_listener, Tracee::Role::kUntracedChild);
  PMUD_ASSIGN(const SpacePointer space, tracees.Seize(child, Tracee::Role::kUntracedChild));
  if (!space || !tracees.Hold(*space)) return Fail("a process does not stop for ptrace");
  // Under the service the child has the daemon's seccomp filter, which no injected call can pass.
  if (IsUnderSeccomp(child)) return Ok{};
  PMUD_TRY(tracees.InjectorFor(child).Call(
      "mmap", SYS_mmap, {0, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, ~0ULL, 0}));
  return Ok{};
}

}  // namespace

Result<pb::HookCosts> TimeEmptyFunction() {
  TscClock clock;
  const HitSettings settings{.returns = true, .buffer_bytes = uint64_t{4} << 20};
  const AgentLayout layout(settings, /*probes=*/1, /*followed_functions=*/0, clock.ns_per_tick());
  const size_t bytes = sizeof(pmud_agent) + layout.control_bytes + layout.thread_bytes;
  PMUD_ASSIGN(const MemoryMap<char> memory,
              MapDescriptor<char>(-1, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS));
  char* control = memory.get() + sizeof(pmud_agent);
  char* thread = control + layout.control_bytes;
  PMUD_TRY(MapAgent(memory.get(), layout, thread));
  reinterpret_cast<pmud_control*>(control)->state = PMUD_AGENT_ARMED;
  std::thread(CallAsFirstThread, memory.get()).join();

  if (reinterpret_cast<pmud_thread*>(thread)->rings[PMUD_RING_USUAL].head != kTimedCalls)
    return Fail("the agent has not reported every call");
  const auto* ring =
      reinterpret_cast<pmud_agent_record*>(thread + layout.settings.rings[PMUD_RING_USUAL].offset);
  std::vector<uint64_t> durations;
  std::vector<uint64_t> periods;
  for (size_t call = 1; call < kTimedCalls; ++call) {
    const uint64_t start_ns = clock.ToNs(ring[call].start);
    durations.push_back(clock.ToNs(ring[call].end) - start_ns);
    periods.push_back(start_ns - clock.ToNs(ring[call - 1].start));
  }
  pb::HookCosts costs;
  costs.set_own_ns(UsualValue(std::move(durations)));
  costs.set_further_ns(UsualValue(std::move(periods)) / 2);
  return costs;
}

Result<> TryInjectingIntoChild() {
  const pid_t child = fork();
  if (child < 0) return FailErrno("cannot start a process");
  if (child == 0) {
    constexpr unsigned kMaxLifeSeconds = 10;
    close_range(0, ~0U, 0);
    sleep(kMaxLifeSeconds);
    _exit(0);
  }
  // The child runs on once the thread that has seized it ends.
  Result<> outcome;
  std::thread([&] { outcome = MapMemoryIn(child); }).join();
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return outcome;
}

}  // namespace pmud
