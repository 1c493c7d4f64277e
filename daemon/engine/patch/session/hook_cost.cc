#include "daemon/engine/patch/session/hook_cost.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <numeric>
#include <thread>

#include "abi/arch.h"
#include "abi/gate.h"
#include "common/clock.h"
#include "common/os/memory_map.h"
#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/machine.h"
#include "daemon/engine/patch/agent/tsc_clock.h"
#include "daemon/engine/patch/ptrace/tracees.h"

namespace pmud {
namespace {

constexpr size_t kTimedCalls = 1000;

// An agent in the daemon's own memory, with one thread.
class OwnAgent {
 public:
  static Result<OwnAgent> Map(const AgentLayout& layout, Gate* gate) {
    OwnAgent agent;
    const size_t bytes = sizeof(pmud_agent) + layout.control_bytes + layout.thread_bytes;
    PMUD_ASSIGN(agent.memory_, MapDescriptor<char>(-1, bytes, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    char* control = agent.memory_.get() + sizeof(pmud_agent);
    reinterpret_cast<pmud_control*>(control)->state = PMUD_AGENT_ARMED;
    agent.entry_.address = reinterpret_cast<uint64_t>(control + layout.control_bytes);
    if (gate != nullptr) PMUD_TRY(agent.MapAnswer(*gate));
    PMUD_TRY(agent.MapImage(layout));
    if (gate != nullptr)
      PMUD_TRY(agent.MapCode(gate->code_file(), PMUD_AGENT_GATE_OFFSET, PMUD_PAGE_BYTES));
    return agent;
  }

  const char* address() const { return memory_.get(); }
  pmud_control& control() const {
    return *reinterpret_cast<pmud_control*>(memory_.get() + sizeof(pmud_agent));
  }
  const char* thread() const { return reinterpret_cast<const char*>(entry_.address); }

  // Asks the gate, as the agent would, for what the calling thread has counted so far.
  pmud_reading ReadCounters() const {
    if (!answer_) return {};
    using GateFunction = void(uint64_t key, uint64_t index, uint64_t request);
    char* gate = memory_.get() + PMUD_AGENT_GATE_OFFSET + PMUD_GATE_FOR_THE_REST;
    reinterpret_cast<GateFunction*>(gate)(entry_.gate_key, 0, PMUD_ASK_FOR_READING);
    return answer_->reading;
  }

 private:
  Result<> MapAnswer(Gate& gate) {
    PMUD_ASSIGN(answers_, gate.NewAnswerMap(1));
    PMUD_ASSIGN(answer_, MapDescriptor<pmud_gate_answer>(answers_->fd(), sizeof(pmud_gate_answer),
                                                         PROT_READ));
    entry_.answer_address = reinterpret_cast<uint64_t>(answer_.get());
    entry_.gate_key = answers_->key();
    return Ok{};
  }

  // The service may not make memory executable, but may map a file so.
  Result<> MapImage(const AgentLayout& layout) {
    const Fd file(memfd_create("pmud-agent", MFD_CLOEXEC));
    std::string start(AgentImage());
    start.resize(offsetof(pmud_agent, settings));
    AppendBytes(start, layout.settings);
    start.resize(offsetof(pmud_agent, threads));
    AppendBytes(start, entry_);
    PMUD_TRY(WriteAll(file.get(), start));
    if (ftruncate(file.get(), sizeof(pmud_agent)) != 0) return FailErrno("cannot map the agent");
    return MapCode(file.get(), 0, sizeof(pmud_agent));
  }

  Result<> MapCode(int file, size_t offset, size_t bytes) {
    if (mmap(memory_.get() + offset, bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
             0) == MAP_FAILED) {
      return FailErrno("cannot map the agent");
    }
    return Ok{};
  }

  MemoryMap<char> memory_;
  pmud_thread_entry entry_{};
  std::unique_ptr<AnswerMap> answers_;
  MemoryMap<pmud_gate_answer> answer_;
};

// Returns what each counter has counted in all the calls together.
std::array<uint64_t, PMUD_MAX_COUNTERS> CallAsFirstThread(const OwnAgent& agent) {
  const std::array<pmud_hook, 2> hooks{{{.is_entry = 1}, {.exit = PMUD_EXIT_RETURN}}};
  BecomeFirstThread(agent.control());
  const pmud_reading before = agent.ReadCounters();
  for (size_t call = 0; call < kTimedCalls; ++call)
    pmud_hooked_return(agent.address(), hooks.data());
  const pmud_reading after = agent.ReadCounters();
  std::array<uint64_t, PMUD_MAX_COUNTERS> counts{};
  for (size_t i = 0; i < counts.size(); ++i) {
    const bool is_known =
        after.totals[i] != PMUD_UNKNOWN_COUNT && after.totals[i] >= before.totals[i];
    if (is_known) counts[i] = after.totals[i] - before.totals[i];
  }
  return counts;
}

// Some calls are interrupted, which spoils a mean. Some TSCs go in steps of 10 ns, which spoils a
// median. So this is the mean of all but the largest tenth.
uint64_t UsualValue(std::vector<uint64_t> values) {
  std::ranges::sort(values);
  values.resize(values.size() - values.size() / 10);
  return std::reduce(values.begin(), values.end()) / values.size();
}

// `records` are those of all the calls.
void SetTimes(const char* records, const AgentLayout& layout, TscClock& clock,
              pb::HookCosts& costs) {
  std::vector<uint64_t> durations;
  std::vector<uint64_t> periods;
  for (size_t call = 1; call < kTimedCalls; ++call) {
    const char* record = records + call * layout.settings.hit_bytes;
    const uint64_t start_ns = clock.ToNs(Load<pmud_agent_hit>(record).start);
    const auto end = Load<pmud_agent_call_end>(record + sizeof(pmud_agent_hit));
    const auto previous = Load<pmud_agent_hit>(record - layout.settings.hit_bytes);
    durations.push_back(clock.ToNs(end.end) - start_ns);
    periods.push_back(start_ns - clock.ToNs(previous.start));
  }
  costs.set_own_ns(UsualValue(std::move(durations)));
  costs.set_further_ns(UsualValue(std::move(periods)) / 2);
}

uint64_t UsualCount(const char* records, const AgentLayout& layout, size_t counter) {
  const size_t offset =
      layout.details_offset() + offsetof(pmud_agent_details, words) + counter * sizeof(uint64_t);
  std::vector<uint64_t> counts;
  for (size_t call = 0; call < kTimedCalls; ++call) {
    const auto count = Load<uint64_t>(records + call * layout.settings.hit_bytes + offset);
    counts.push_back(count == PMUD_UNKNOWN_COUNT ? 0 : count);
  }
  return UsualValue(std::move(counts));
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

Result<pb::HookCosts> TimeEmptyFunction(const std::vector<CounterEvent>& counters, Gate* gate) {
  TscClock clock;
  const Instrumentation plan{.sites = {ProbeSite{}},
                             .counters = counters,
                             .settings = {.returns = true, .buffer_bytes = uint64_t{16} << 20}};
  const AgentLayout layout(plan, clock.ns_per_tick());
  PMUD_ASSIGN(const OwnAgent agent, OwnAgent::Map(layout, gate));
  const auto all_counts = std::async(std::launch::async, CallAsFirstThread, std::cref(agent)).get();

  const auto* thread = reinterpret_cast<const pmud_thread*>(agent.thread());
  if (thread->rings[PMUD_RING_USUAL].head != kTimedCalls * layout.settings.hit_bytes)
    return Fail("the agent has not reported every call");
  const char* records = agent.thread() + layout.settings.rings[PMUD_RING_USUAL].offset;
  pb::HookCosts costs;
  SetTimes(records, layout, clock, costs);
  for (size_t i = 0; i < counters.size(); ++i) {
    // The exit's hook comes before the function's own `ret`, which a count therefore lacks.
    const uint64_t missed = counters[i].counts_user_instructions() ? 1 : 0;
    const uint64_t own = UsualCount(records, layout, i);
    costs.add_own_counts(own - std::min(own, missed));
    costs.add_further_counts(all_counts[i] / kTimedCalls / 2);
  }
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
