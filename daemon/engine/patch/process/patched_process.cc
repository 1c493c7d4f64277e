#include "daemon/engine/patch/process/patched_process.h"

#include <ucontext.h>

#include <algorithm>
#include <atomic>

#include "daemon/engine/patch/agent/tsc_clock.h"
#include "daemon/engine/patch/ptrace/resume_points.h"

namespace pmud {
namespace {

constexpr size_t kMaxKnownJumps = 65'536;

uint64_t FrameAddressOf(const pmud_agent_call& call) {
  return call.frame % (uint64_t{1} << PMUD_FRAME_TAG_SHIFT);
}

pmud_ended UnseenEndOf(const pmud_agent_call& first) {
  return first.jumped == PMUD_HAS_JUMPED_TO_LOADER ? PMUD_ENDED_TAIL_CALL : PMUD_ENDED_UNWOUND;
}

}  // namespace

Result<std::unique_ptr<PatchedProcess>> PatchedProcess::Create(
    pid_t pid, const ProcessMemory& memory, Injector& injector, AgentContext& context,
    Collector& collector, const std::optional<Inheritance>& inheritance) {
  PMUD_ASSIGN(std::unique_ptr<AgentMemory> agent,
              inheritance ? AgentMemory::Adopt(context, memory, injector, inheritance->agent_address)
                          : AgentMemory::Inject(context, memory, injector));
  std::unique_ptr<PatchedProcess> process(
      new PatchedProcess(pid, memory, collector, std::move(agent)));
  if (inheritance) process->patches_ = inheritance->patches;
  return process;
}

PatchedProcess::~PatchedProcess() {
  SetState(PMUD_AGENT_MUTED);
  Collect();
  AddCounts(collector_.sums());
}

void PatchedProcess::SetState(pmud_agent_state state) {
  std::atomic_ref(agent_->control().state) = state;
}

Result<uint64_t> PatchedProcess::AddThread(pid_t pid, Injector& injector) {
  PMUD_ASSIGN(const uint32_t index, agent_->TakeThread(injector));
  pmud_thread& memory = agent_->thread(index);
  memory.tid = injector.tid();
  if (pid != pid_) memory.frame_tag = uint64_t{index + 1} << PMUD_FRAME_TAG_SHIFT;
  Thread& thread = threads_[injector.tid()];
  thread = {{{pid, injector.tid()}, &memory}, index};
  thread.collected.identity.ReadComm();
  return index + 1;
}

void PatchedProcess::RemoveThread(pid_t tid, std::optional<uint64_t> sp, Collector::Name name) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  AgentThread& thread = found->second.collected;
  collector_.Collect(thread, name);
  collector_.AddCounts(thread, collector_.sums());

  if (thread.memory->open_calls != 0) {
    if (name == Collector::Name::kReadAgain) thread.identity.ReadComm();
    const Result<std::vector<Mapping>> mappings = ReadMappings(tid);
    const Mapping* stack = sp && mappings.ok() ? MappingAround(*mappings, *sp) : nullptr;
    EndCalls([&](const pmud_agent_call& first) -> std::optional<pmud_ended> {
      if (first.tid != static_cast<uint32_t>(tid)) return std::nullopt;
      if (stack == nullptr) return PMUD_ENDED_EXIT;
      // A call on a fiber's stack can still go on in another thread.
      if (!stack->Contains(FrameAddressOf(first))) return std::nullopt;
      const bool is_over = FrameAddressOf(first) < *sp || IsFrameGone(first);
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
  // A handler begins with the context above its return address, and in its third argument.
  const uint64_t context = registers->rsp + sizeof(uint64_t);
  if (registers->rdx != context) return;
  const std::optional<stack_t> stack = memory_.ReadAs<stack_t>(context + offsetof(ucontext_t, uc_stack));
  if (!stack) return;
  pmud_thread& thread = *found->second.collected.memory;
  thread.handler_stack_start = reinterpret_cast<uint64_t>(stack->ss_sp);
  thread.handler_stack_end = thread.handler_stack_start + stack->ss_size;
}

// A stack that has been unmapped reads as 0, and so does not hold the return address either.
bool PatchedProcess::IsFrameGone(const pmud_agent_call& first) const {
  const uint64_t word = memory_.ReadAs<uint64_t>(FrameAddressOf(first)).value_or(0);
  const bool has_memory = !memory_.Read(agent_->address(), 1).empty();
  return has_memory && pmud_agent_frame_is_gone(&first, word) != 0;
}

void PatchedProcess::EndAllCalls(pmud_ended how) {
  Collect();
  for (auto& [tid, thread] : threads_) thread.collected.identity.ReadComm();
  EndCalls([&](const pmud_agent_call& first) {
    return std::optional(IsFrameGone(first) ? UnseenEndOf(first) : how);
  });
}

void PatchedProcess::EndCalls(const EndingOf& ending_of) {
  const std::span<pmud_agent_call> calls = agent_->calls();
  const uint64_t now = ReadTsc();
  std::vector<pmud_agent_record> ended;
  for (pmud_agent_call& entry : calls) {
    // The target may change the entry at any time, so this works on copies.
    const pmud_agent_call first = entry;
    if (first.levels == 0) continue;
    const std::optional<pmud_ended> how = ending_of(first);
    if (!how) continue;
    entry.levels = 0;
    pmud_agent_call call = first;
    for (size_t level = 0; level < first.levels && ended.size() < calls.size(); ++level) {
      ended.push_back({.start = call.start,
                       .end = std::max<uint64_t>(call.start, now),
                       .pc = call.pc,
                       .probe = call.probe,
                       .tid = call.tid,
                       .cpu = call.cpu,
                       .ended = static_cast<uint8_t>(*how)});
      call = calls[call.next % calls.size()];
    }
  }
  std::ranges::sort(ended, {}, &pmud_agent_record::start);
  for (const pmud_agent_record& call : ended) {
    const auto thread = threads_.find(static_cast<pid_t>(call.tid));
    const bool is_alive = thread != threads_.end();
    collector_.AddUnfinishedCall(is_alive ? thread->second.collected.identity : last_thread_, call);
  }
}

bool PatchedProcess::Collect() {
  bool had_records = false;
  for (auto& [tid, thread] : threads_) {
    if (collector_.Collect(thread.collected)) had_records = true;
  }
  return had_records;
}

void PatchedProcess::AddCounts(AgentSums& sums) const {
  for (const auto& [tid, thread] : threads_) collector_.AddCounts(thread.collected, sums);
  sums.hits_of_unknown_threads += std::atomic_ref(agent_->control().hits_of_unknown_threads);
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
