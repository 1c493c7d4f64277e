#include "daemon/engine/patch/control/space_patcher.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include "common/clock.h"
#include "daemon/engine/patch/control/detaching.h"
#include "daemon/engine/patch/control/faults.h"
#include "daemon/engine/patch/ptrace/resume_points.h"
#include "daemon/engine/patch/ptrace/signal_actions.h"

namespace pmud {
namespace {

constexpr uint64_t kMappingsIntervalNs = 250 * kNsPerMs;
constexpr uint64_t kReviewIntervalNs = 500 * kNsPerMs;
constexpr uint64_t kRetryAfterNs = 50 * kNsPerMs;
// The loader waits for at least this long. See MAX_WAIT_NS in agent/agent.c.
constexpr uint64_t kLoaderPatienceNs = 500 * kNsPerMs;
// A static program is its own loader, and so is never seen to leave it.
constexpr int kMaxSyscallStops = 4000;
constexpr int kMaxRunsToEndHits = 10;
constexpr uint64_t kFirstRunToEndHitsNs = 100'000;

bool HasMappedCode(const Syscall& call) {
  const bool changes_mapping = call.number == SYS_mmap || call.number == SYS_mprotect;
  return changes_mapping && (call.arguments[2] & PROT_EXEC) != 0 && call.result >= 0;
}

}  // namespace

void PatchContext::AddNotice(std::string notice) {
  constexpr size_t kMaxNotices = 20;
  if (notices.size() > kMaxNotices) return;
  const bool is_new = notices.insert(notice).second;
  if (!is_new) return;
  news.AddNotice(notices.size() <= kMaxNotices
                     ? std::move(notice)
                     : "there are further troubles like these, which are not shown.");
}

SpacePatcher::SpacePatcher(PatchContext& context, AddressSpace& space, const SpacePatcher* parent)
    : context_(context), space_(space) {
  if (parent != nullptr && parent->process_) inheritance_ = parent->process_->ForChild();
  if (space.is_new) update_wanted_ns_ = NowNs();
}

// Events.

void SpacePatcher::OnExec(const Tracee& thread) {
  const std::optional<user_regs_struct> registers = RegistersOf(thread.tid);
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(thread.tid);
  if (!registers || !mappings.ok()) return;
  const Mapping* code = MappingAround(*mappings, PcOf(*registers));
  if (code == nullptr) return;
  loader_code_ = *code;
  space_.stops_at_syscalls = true;
}

void SpacePatcher::OnSyscall(const Tracee& thread, const Syscall& call) {
  if (numbers_) numbers_->OnSyscall(thread.tid);
  if (!space_.stops_at_syscalls) return;
  ++syscall_stops_;
  if (!loader_code_.Contains(call.pc) || syscall_stops_ > kMaxSyscallStops) {
    space_.stops_at_syscalls = false;
  } else if (HasMappedCode(call)) {
    LookForNewCode();
    if (update_wanted_ns_) space_.is_held = true;
  }
}

void SpacePatcher::OnParked(const Tracee& thread) {
  if (!process_) return;
  if (thread.is_new) {
    const Result<> added = AddThread(thread);
    if (added.ok()) return;
    // The agent counts the thread's hits as lost.
    numbers_->Give(thread.tid, 0);
    if (added.error().code == ESRCH) return;
    context_.AddNotice(fmt::format("a new thread of process {} could not be given memory: {}",
                                   thread.pid, added.error().message));
    return;
  }
  numbers_->OnParked(thread.tid);
  if (process_->IsBusy(thread.tid)) process_->NoteSignalHandler(thread.tid);
}

void SpacePatcher::OnSharingChild(const Tracee& parent, const Tracee& child) {
  if (numbers_) numbers_->OnSharingChild(parent.tid, child);
}

void SpacePatcher::OnVforkDone(const Tracee& parent, pid_t child) {
  if (numbers_) numbers_->OnVforkDone(parent.tid, child);
}

TraceeListener::Delivery SpacePatcher::OnSignal(const Tracee& thread, int signal) {
  using enum TraceeListener::Delivery;
  if (!process_) return kDeliver;
  if (IsFault(thread.tid, signal)) {
    const bool is_bad_access = signal == SIGSEGV || signal == SIGBUS;
    if (is_bad_access && MendFaultOfAgent(thread.tid, *process_, space_.memory)) return kDrop;
    std::optional<std::string> notice = PutFaultAtOriginal(thread.tid, signal, process_->patches());
    if (notice) context_.AddNotice(*std::move(notice));
  }
  NoteHandlerInOurCode(thread.tid, signal);
  return process_->IsBusy(thread.tid) ? kDeliverAndPark : kDeliver;
}

void SpacePatcher::NoteHandlerInOurCode(pid_t tid, int signal) {
  constexpr int kCancelSignal = __SIGRTMIN;
  const std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread) return;
  const bool is_ours =
      process_->IsInAgent(PcOf(*thread)) || process_->patches().IsInStub(PcOf(*thread));
  if (!is_ours || !HasHandlerFor(tid, signal)) return;
  space_.open_handlers.Add(tid, *thread);
  if (signal != SIGPROF && signal != kCancelSignal) return;
  context_.AddNotice(
      "the target's profiler, or a pthread_cancel, has interrupted pmud's code, and cannot unwind "
      "from there. Without --fast it can.");
}

void SpacePatcher::OnDeparture(const Tracee& thread, TraceeListener::Departure how) {
  if (!process_) return;
  std::optional<uint64_t> sp;
  Collector::Name name = Collector::Name::kKeep;
  if (how == TraceeListener::Departure::kExit) {
    name = Collector::Name::kReadAgain;
    if (const std::optional<user_regs_struct> registers = RegistersOf(thread.tid))
      sp = SpOf(*registers);
  }
  numbers_->OnDeparture(thread.tid);
  process_->RemoveThread(thread.tid, sp, name);
  const bool is_last = space_.tids.size() == 1;
  if (is_last) process_->EndAllCalls(PMUD_ENDED_EXIT);
}

// Looking for work.

bool SpacePatcher::Poll(uint64_t now_ns) {
  ReadMappingsIfDue(now_ns);
  NoteCallCutShort();
  if (!process_) return false;
  const uint32_t requests = std::atomic_ref(process_->agent().control().loader_requests);
  if (std::exchange(loader_requests_, requests) != requests) {
    has_seen_unannounced_code_ = false;
    LookForNewCode();
    if (!update_wanted_ns_) AnswerLoader();
  }
  if (context_.agents.layout.settings.returns != 0) ReportJumps();
  const bool had_records = process_->Collect();
  if (now_ns >= next_review_ns_) {
    process_->EndUnwoundCalls();
    next_review_ns_ = now_ns + kReviewIntervalNs;
  }
  return had_records;
}

void SpacePatcher::NoteCallCutShort() {
  if (!std::exchange(space_.has_cut_call_short, false)) return;
  context_.AddNotice(fmt::format(
      "a system call of process {} may have returned early, with EINTR or a part of its bytes, as "
      "it would after Ctrl-Z. Without --fast it would not.",
      space_.pid));
}

void SpacePatcher::AddCounts(AgentSums& sums) const {
  if (process_) process_->AddCounts(sums);
}

bool SpacePatcher::NeedsUpdate() const {
  if (has_given_up_ || !context_.tracees.HasTarget(space_)) return false;
  const Result<std::vector<Mapping>> mappings = ReadMappings(*space_.tids.begin());
  if (!mappings.ok()) return false;
  if (!process_) return PlacedPatches().NeedsUpdate(context_.sets, space_.memory, *mappings);
  return process_->patches().NeedsUpdate(context_.sets, space_.memory, *mappings);
}

bool SpacePatcher::AwaitsFiles() const {
  return !process_ || process_->patches().awaits_files(context_.sets);
}

void SpacePatcher::LookForNewCode() {
  if (!update_wanted_ns_ && NeedsUpdate()) update_wanted_ns_ = NowNs();
}

void SpacePatcher::ReadMappingsIfDue(uint64_t now_ns) {
  if (now_ns < next_mappings_read_ns_) return;
  next_mappings_read_ns_ = now_ns + kMappingsIntervalNs;
  if (update_wanted_ns_ || space_.stops_at_syscalls) return;
  const bool has_loader_hook = process_ && process_->patches().has_loader_hook();
  if ((has_loader_hook && !AwaitsFiles()) || !NeedsUpdate()) return;
  // The loader may be on its way to its hook.
  if (has_loader_hook && !std::exchange(has_seen_unannounced_code_, true)) return;
  update_wanted_ns_ = now_ns;
  is_late_ = true;
}

bool SpacePatcher::is_update_due(uint64_t now_ns) const {
  return update_wanted_ns_ && now_ns >= next_try_ns_;
}

void SpacePatcher::PostponeUpdate() {
  next_try_ns_ = NowNs() + kRetryAfterNs;
  if (!space_.is_held && NowNs() - *update_wanted_ns_ > kLoaderPatienceNs) is_late_ = true;
}

void SpacePatcher::AnswerLoader() {
  process_->FollowMappings();
  std::atomic_ref(process_->agent().control().loader_answers) = loader_requests_;
}

void SpacePatcher::ReportJumps() {
  const std::vector<uint64_t> addresses = process_->TakeJumps();
  if (addresses.empty()) return;
  const pid_t tid = *space_.tids.begin();
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(tid);
  if (!mappings.ok()) return;
  for (const uint64_t address : addresses) {
    const Mapping* code = MappingAround(*mappings, address);
    if (code == nullptr || code->inode == 0) continue;
    if (context_.known_jumps.size() == kMaxKnownJumps) return;
    const uint64_t offset = address - code->start + code->file_offset;
    const bool is_new = context_.known_jumps.insert({code->device, code->inode, offset}).second;
    if (!is_new) continue;
    Result<Fd> file = OpenMappedFile(tid, *code);
    if (file.ok()) context_.news.AddJump({*std::move(file), code->path, offset});
  }
}

// Changing the address space.

Result<> SpacePatcher::CheckCanBePatched() {
  PMUD_TRY(CheckThreadsCanHaveNumbers(space_));
  return context_.tracees.InjectorFor(*space_.tids.begin()).Prepare();
}

Result<> SpacePatcher::AddThread(const Tracee& thread) {
  uint64_t number = PMUD_AGENT_UNTRACED;
  if (thread.role == Tracee::Role::kTarget) {
    Injector injector = context_.tracees.InjectorFor(thread.tid);
    PMUD_ASSIGN(number, process_->AddThread(thread.pid, injector));
  }
  numbers_->Give(thread.tid, number);
  return Ok{};
}

Result<> SpacePatcher::CreateAgent(Injector& injector) {
  PMUD_ASSIGN(process_, PatchedProcess::Create(space_.pid, space_.memory, injector, context_.agents,
                                               context_.collector,
                                               std::exchange(inheritance_, std::nullopt)));
  numbers_ =
      MakeThreadNumbers(space_, process_->agent().control(), context_.agents.layout.settings);
  PMUD_TRY(process_->agent().ReserveThreads(space_.tids.size(), injector));
  for (const pid_t tid : space_.tids) PMUD_TRY(AddThread(context_.tracees.at(tid)));
  context_.agent_switch.Add(process_->agent().control());
  return Ok{};
}

Result<> SpacePatcher::Shrink() {
  PMUD_ASSIGN(const std::optional<std::set<uint32_t>> probes,
              process_->patches().Shrink(context_.sets, space_.memory, process_->agent(),
                                         space_.ListTids()));
  if (!probes) return Ok{};
  // A thread that is in the middle of a hit may be about to begin one of those calls.
  std::atomic_ref(process_->agent().control().lacks_exits) = 1;
  std::set<pid_t> busy = BusyThreads();
  for (int run = 0; run < kMaxRunsToEndHits && !busy.empty(); ++run) {
    if (!context_.tracees.RunBriefly(space_, busy, kFirstRunToEndHitsNs << run))
      return Error{"one of its threads does not stop", space_.tids.empty() ? ESRCH : 0};
    const std::set<pid_t> still_busy = BusyThreads();
    std::erase_if(busy, [&](pid_t tid) { return !still_busy.contains(tid); });
  }
  process_->EndCallsWithoutExits(*probes);
  std::atomic_ref(process_->agent().control().lacks_exits) = 0;
  return Ok{};
}

Result<std::vector<Error>> SpacePatcher::Update() {
  update_wanted_ns_.reset();
  const bool is_late = std::exchange(is_late_, false);
  if (inheritance_) {
    Injector injector = context_.tracees.InjectorFor(*space_.tids.begin());
    PMUD_TRY(CreateAgent(injector));
  }
  if (process_) PMUD_TRY(Shrink());

  std::vector<Error> failures;
  if (NeedsUpdate()) {
    Injector injector = context_.tracees.InjectorFor(*space_.tids.begin());
    if (!process_) PMUD_TRY(CreateAgent(injector));
    PMUD_ASSIGN(failures,
                process_->patches().Update(context_.sets, space_.memory, process_->agent(),
                                           injector, space_.ListTids()));
    if (is_late) {
      context_.AddNotice(fmt::format(
          "process {} could run new code before it was patched, so its first hits may be missing. "
          "Without --fast they are seen.",
          space_.pid));
    }
  }
  if (process_) AnswerLoader();
  if (!AwaitsFiles()) space_.stops_at_syscalls = false;
  return failures;
}

void SpacePatcher::GiveUp() {
  has_given_up_ = true;
  space_.stops_at_syscalls = false;
  // If either step fails, the end of the trace tries again.
  if (context_.tracees.Hold(space_) && EndCalls()) (void)RemovePatches(context_.tracees, space_);
}

std::set<pid_t> SpacePatcher::BusyThreads() const {
  std::set<pid_t> busy;
  for (const pid_t tid : space_.tids) {
    if (process_->IsBusy(tid) && !context_.tracees.at(tid).is_in_group_stop) busy.insert(tid);
  }
  return busy;
}

// A thread that is in the middle of a hit may have half a call in the table, so it finishes first.
bool SpacePatcher::EndCalls() {
  NoteCallCutShort();
  if (!process_) return true;
  context_.agent_switch.Remove(process_->agent().control());
  process_->SetState(PMUD_AGENT_PAUSING);
  for (int run = 0; run < kMaxRunsToEndHits && !BusyThreads().empty(); ++run) {
    if (context_.tracees.RunBriefly(space_, BusyThreads(), kFirstRunToEndHitsNs << run)) continue;
    process_->SetState(PMUD_AGENT_CLOSING);
    return false;
  }
  process_->EndAllCalls(PMUD_ENDED_PENDING);
  DropAgent();
  return true;
}

void SpacePatcher::DropAgent() {
  if (process_) context_.agent_switch.Remove(process_->agent().control());
  numbers_.reset();
  process_.reset();
}

}  // namespace pmud
