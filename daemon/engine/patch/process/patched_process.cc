#include "daemon/engine/patch/process/patched_process.h"

#include <ucontext.h>

#include <algorithm>
#include <atomic>

#include "common/clock.h"
#include "common/os/cgroups.h"
#include "daemon/engine/patch/agent/machine.h"
#include "daemon/engine/patch/process/semaphores.h"
#include "daemon/engine/patch/ptrace/resume_points.h"

namespace pmud {
namespace {

uint64_t FrameAddressOf(const pmud_agent_call& call) {
  return call.frame % (uint64_t{1} << PMUD_FRAME_TAG_SHIFT);
}

bool IsBetweenMarkers(const pmud_agent_call& call) { return (call.frame & PMUD_MARKER_FRAME) != 0; }

}  // namespace

PatchedProcess::PatchedProcess(pid_t pid, const ProcessMemory& memory, Collector& collector,
                               std::unique_ptr<AgentMemory> agent)
    : pid_(pid), memory_(memory), collector_(collector), agent_(std::move(agent)) {
  const AgentContext& context = agent_->context();
  if (context.layout.settings.max_stack > 0)
    rules_.emplace(context.rules, agent_->rules(), agent_->control());
}

Result<std::unique_ptr<PatchedProcess>> PatchedProcess::Create(
    pid_t pid, const ProcessMemory& memory, Injector& injector, AgentContext& context,
    Collector& collector, const std::optional<Inheritance>& inheritance) {
  PMUD_ASSIGN(std::unique_ptr<AgentMemory> agent,
              inheritance
                  ? AgentMemory::Adopt(context, memory, injector, inheritance->agent_address)
                  : AgentMemory::Inject(context, memory, injector));
  std::unique_ptr<PatchedProcess> process(
      new PatchedProcess(pid, memory, collector, std::move(agent)));
  if (inheritance) process->patches_ = inheritance->patches;
  // The agent has to know of an interpreter at its first hit.
  if (process->rules_ && process->rules_->lacks_new_rules()) {
    const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
    if (mappings.ok()) process->rules_->Update(*mappings);
  }
  return process;
}

PatchedProcess::~PatchedProcess() {
  SetState(PMUD_AGENT_MUTED);
  CollectRecords(Collector::WhenFull::kDrop);
  AddCounts(collector_.sums());
}

void PatchedProcess::SetState(pmud_agent_state state) {
  std::atomic_ref(agent_->control().state) = state;
}

Result<uint64_t> PatchedProcess::AddThread(pid_t pid, Injector& injector) {
  PMUD_ASSIGN(const uint32_t index, agent_->TakeThread(injector));
  pmud_thread& memory = agent_->thread(index);
  memory.pid = pid;
  memory.tid = injector.tid();
  if (pid != pid_) memory.frame_tag = uint64_t{index + 1} << PMUD_FRAME_TAG_SHIFT;
  // The new thread waits meanwhile, and in a container this lookup searches all cgroups.
  const bool has_sibling =
      !threads_.empty() && threads_.begin()->second.collected.identity.pid == pid;
  const uint32_t cgroup =
      has_sibling ? threads_.begin()->second.collected.identity.cgroup : CgroupIdOfProcess(pid);
  Thread& thread = threads_[injector.tid()];
  thread = {{{pid, injector.tid()}, &memory}, index};
  thread.collected.identity.ReadComm();
  thread.collected.identity.cgroup = cgroup;
  return index + 1;
}

void PatchedProcess::RemoveThread(pid_t tid, std::optional<uint64_t> sp, Collector::Name name) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  AgentThread& thread = found->second.collected;
  collector_.Collect(thread, name, Collector::WhenFull::kDrop);
  collector_.AddCounts(thread, collector_.sums());

  if (thread.memory->open_calls != 0) {
    if (name == Collector::Name::kReadAgain) thread.identity.ReadComm();
    const Result<std::vector<Mapping>> mappings = ReadMappings(tid);
    const Mapping* stack = sp && mappings.ok() ? MappingAround(*mappings, *sp) : nullptr;
    EndCalls([&](const pmud_agent_call& first, bool is_frame_gone) -> std::optional<pmud_ended> {
      if (first.tid != static_cast<uint32_t>(tid)) return std::nullopt;
      if (stack == nullptr || IsBetweenMarkers(first)) return PMUD_ENDED_EXIT;
      // A call on a fiber's stack can still go on in another thread.
      if (!stack->Contains(FrameAddressOf(first))) return std::nullopt;
      const bool is_over = FrameAddressOf(first) < *sp || is_frame_gone;
      return is_over ? UnseenEndOf(first) : PMUD_ENDED_EXIT;
    });
  }
  if (thread.identity.pid == pid_) last_thread_ = thread.identity;
  agent_->ReturnThread(found->second.index);
  threads_.erase(found);
}

bool PatchedProcess::IsBusy(pid_t tid) const {
  const auto found = threads_.find(tid);
  return found != threads_.end() && found->second.collected.memory->busy_sp != 0;
}

void PatchedProcess::NoteSignalHandler(pid_t tid) {
  const std::optional<user_regs_struct> registers = RegistersOf(tid);
  const auto found = threads_.find(tid);
  if (!registers || found == threads_.end()) return;
  const std::optional<uint64_t> context = ContextOfNewHandler(*registers, memory_);
  if (!context) return;
  const std::optional<stack_t> stack =
      memory_.ReadAs<stack_t>(*context + offsetof(ucontext_t, uc_stack));
  if (!stack) return;
  pmud_thread& thread = *found->second.collected.memory;
  thread.handler_stack_start = reinterpret_cast<uint64_t>(stack->ss_sp);
  thread.handler_stack_end = thread.handler_stack_start + stack->ss_size;
}

pmud_ended PatchedProcess::UnseenEndOf(const pmud_agent_call& first) const {
  if (std::atomic_ref(agent_->control().lacks_exits) != 0) return PMUD_ENDED_PENDING;
  return first.jumped == PMUD_HAS_JUMPED_TO_LOADER ? PMUD_ENDED_TAIL_CALL : PMUD_ENDED_UNWOUND;
}

bool PatchedProcess::IsFrameGone(const pmud_agent_call& first, GoneFrames& frames) const {
  if (IsBetweenMarkers(first)) return false;
  if (!frames.IsReturnAddressGone(first, FrameAddressOf(first))) return false;
  // A process that has exited has no stacks to read, which proves nothing.
  return !memory_.Read(agent_->address(), 1).empty();
}

void PatchedProcess::EndAllCalls(pmud_ended how) {
  CollectRecords(Collector::WhenFull::kDrop);
  for (auto& [tid, thread] : threads_) thread.collected.identity.ReadComm();
  EndCalls([&](const pmud_agent_call& first, bool is_frame_gone) {
    return std::optional(is_frame_gone ? UnseenEndOf(first) : how);
  });
}

void PatchedProcess::EndUnwoundCalls() {
  EndCalls([this](const pmud_agent_call& first, bool is_frame_gone) {
    return is_frame_gone ? std::optional(UnseenEndOf(first)) : std::nullopt;
  });
}

void PatchedProcess::EndCallsWithoutExits(const std::set<uint32_t>& probes) {
  EndCalls([&](const pmud_agent_call& first, bool /*is_frame_gone*/) {
    const bool may_lack_exits = probes.contains(first.probe) || first.jumped != PMUD_HAS_NOT_JUMPED;
    return may_lack_exits ? std::optional(PMUD_ENDED_PENDING) : std::nullopt;
  });
}

std::vector<UnfinishedCall> PatchedProcess::ReadChain(size_t number, pmud_agent_call first,
                                                      size_t max_calls) const {
  const std::span<const pmud_agent_call> calls = agent_->calls();
  std::vector<UnfinishedCall> chain;
  for (pmud_agent_call call = first; chain.size() < std::min<size_t>(first.levels, max_calls);) {
    const pmud_agent_hit entry{.header = {.probe = call.probe},
                               .tid = call.tid,
                               .cpu = call.cpu,
                               .start = call.start,
                               .pc = call.pc};
    chain.push_back({.entry = entry, .details = std::string(agent_->DetailsOfCall(number))});
    number = call.next % calls.size();
    call = calls[number];
  }
  return chain;
}

// The process may be running. So the entries are copied first, and then the stacks are read. A call
// is ended only if its entry is still the same after that, so it cannot have returned meanwhile.
void PatchedProcess::EndCalls(const EndingOf& ending_of) {
  const std::span<pmud_agent_call> calls = agent_->calls();
  std::vector<std::pair<pmud_agent_call*, pmud_agent_call>> open;
  for (pmud_agent_call& entry : calls) {
    const uint64_t start = std::atomic_ref(entry.start);
    if (start == 0) continue;
    pmud_agent_call copy = entry;
    copy.start = start;
    open.emplace_back(&entry, copy);
  }
  const uint64_t now = ReadTsc();
  std::set<pid_t> tids;
  for (const auto& [tid, thread] : threads_) tids.insert(tid);
  GoneFrames frames(memory_, std::move(tids));
  std::vector<UnfinishedCall> ended;
  size_t calls_left = calls.size();
  for (auto& [entry, first] : open) {
    if (first.levels == 0) continue;  // It is not the first call of its chain.
    const std::optional<pmud_ended> how = ending_of(first, IsFrameGone(first, frames));
    if (!how) continue;
    std::vector<UnfinishedCall> chain = ReadChain(entry - calls.data(), first, calls_left);
    calls_left -= chain.size();
    if (!std::atomic_ref(entry->start).compare_exchange_strong(first.start, 0)) continue;
    for (UnfinishedCall& call : chain) {
      call.end_tsc = std::max<uint64_t>(call.entry.start, now);
      call.how = *how;
      ended.push_back(std::move(call));
    }
  }
  // Their stacks and values were sent at their entries, and have to come first.
  CollectRecords(Collector::WhenFull::kLeave);
  std::ranges::sort(ended, {}, [](const UnfinishedCall& call) { return call.entry.start; });
  for (UnfinishedCall& call : ended) {
    const auto thread = threads_.find(static_cast<pid_t>(call.entry.tid));
    const bool is_alive = thread != threads_.end();
    collector_.AddUnfinishedCall(is_alive ? thread->second.collected.identity : last_thread_,
                                 std::move(call));
  }
}

void PatchedProcess::FollowMappings() {
  // A loader says when it changes them. This is for a program that maps code by itself.
  constexpr uint64_t kIntervalNs = 250 * kNsPerMs;
  next_mappings_read_ns_ = NowNs() + kIntervalNs;
  const std::span<const MarkerSemaphore> semaphores = agent_->context().semaphores;
  if (!rules_ && semaphores.empty()) return;
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid_);
  if (!mappings.ok() || mappings->empty()) return;
  if (rules_) rules_->Update(*mappings);
  if (!semaphores.empty()) RaiseSemaphores(semaphores, memory_, agent_->address(), *mappings);
}

bool PatchedProcess::CollectRecords(Collector::WhenFull when_full) {
  bool had_records = false;
  for (auto& [tid, thread] : threads_) {
    if (collector_.Collect(thread.collected, Collector::Name::kReadAgain, when_full))
      had_records = true;
  }
  return had_records;
}

bool PatchedProcess::Collect() {
  if (NowNs() >= next_mappings_read_ns_ || (rules_ && rules_->lacks_new_rules())) FollowMappings();
  collector_.TellOfLimits(agent_->control());
  return CollectRecords(Collector::WhenFull::kLeave);
}

void PatchedProcess::AddCounts(AgentSums& sums) const {
  for (const auto& [tid, thread] : threads_) collector_.AddCounts(thread.collected, sums);
  sums.hits_of_unknown_threads += ReadCount(agent_->control().hits_of_unknown_threads);
}

std::vector<uint64_t> PatchedProcess::TakeJumps() {
  pmud_control& control = agent_->control();
  std::vector<uint64_t> jumps;
  if (std::atomic_ref(control.has_new_jumps).load() == 0) return jumps;
  std::atomic_ref(control.has_new_jumps) = 0;
  for (__u64& entry : control.jumps) {
    const uint64_t address = std::atomic_ref(entry);
    if (address == 0 || known_jumps_.size() == kMaxKnownJumps) continue;
    const bool is_new = known_jumps_.insert(address).second;
    if (is_new) jumps.push_back(address);
  }
  return jumps;
}

}  // namespace pmud
