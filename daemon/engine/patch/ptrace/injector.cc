#include "daemon/engine/patch/ptrace/injector.h"

#include <sys/ptrace.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/engine/patch/ptrace/detour.h"
#include "daemon/engine/patch/ptrace/restartable_sequences.h"

namespace pmud {
namespace {

constexpr int kMaxSignalsFirst = 1000;

// Returns 0 if there is no room.
uint64_t FindRoomForCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  const uint64_t address = AddressOfInjectedCode(mappings);
  const std::string content = memory.Read(address, kDetourCodeBytes);
  const bool is_free =
      content == std::string(kDetourCodeBytes, '\0') || content.starts_with(kDetourSignature);
  return is_free ? address : 0;
}

Error ThreadHasGone() { return Error{"it has exited", ESRCH}; }
Error ThreadIsLate() { return Fail("one of its threads did not stop in time"); }

void RestoreSeccomp(Tracee& thread) {
  if (!thread.lacks_seccomp) return;
  thread.lacks_seccomp = false;
  (void)SetSeccomp(thread.tid, Seccomp::kApplies);  // This fails only if it has been killed.
}

}  // namespace

uint64_t AddressOfInjectedCode(const std::vector<Mapping>& mappings) {
  const auto vdso = std::ranges::find(mappings, "[vdso]", &Mapping::path);
  return vdso == mappings.end() ? 0 : vdso->end - kDetourCodeBytes;
}

Result<> Injector::Prepare() {
  if (code_address_ != 0) return Ok{};
  PMUD_ASSIGN(const std::string seccomp_mode, ReadStatusField(tid_, "Seccomp"));
  has_seccomp_ = ParseNumber<int>(seccomp_mode) != 0;
  if (has_seccomp_) {
    PMUD_TRY(SetSeccomp(tid_, Seccomp::kSuspended));
    PMUD_TRY(SetSeccomp(tid_, Seccomp::kApplies));
  }
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(tid_));
  code_address_ = FindRoomForCode(memory_, mappings);
  if (code_address_ == 0) return Fail("its vDSO has no room for a system call");
  return Ok{};
}

Result<uint64_t> Injector::Call(std::string_view name, long number, const Arguments& arguments) {
  constexpr uint64_t kMaxErrno = 4095;
  PMUD_TRY(CheckIsParked());
  // The calls of all threads use one place for their instructions.
  if (thread_.space->late_call) return ThreadIsLate();
  PMUD_TRY(Prepare());
  PMUD_TRY(RevealRestart());
  for (int attempt = 0; attempt < kMaxSignalsFirst; ++attempt) {
    PMUD_ASSIGN(const std::optional<uint64_t> result, TryCall(number, arguments));
    if (!result) continue;
    if (*result < -kMaxErrno) return *result;
    return SystemError(static_cast<int>(-*result), fmt::format("{} fails in it", name));
  }
  return Fail("it gets signals without a pause");
}

Result<> Injector::CheckIsParked() const {
  if (!thread_.is_parked) return ThreadIsLate();
  return Ok{};
}

Result<std::optional<uint64_t>> Injector::TryCall(long number, const Arguments& arguments) {
  const std::optional<user_regs_struct> original = RegistersOf(tid_);
  if (!original) return ThreadHasGone();
  if (PcOf(*original) - code_address_ < kDetourCodeBytes)
    return Fail("it has yet to finish a system call for a pmud that was killed");
  PMUD_ASSIGN(const Detour detour, PlanDetour(tid_, *original, code_address_, number, arguments));
  const uint64_t sequence_pointer = AddressOfSequencePointer(tid_, *original, memory_);
  const uint64_t sequence = memory_.ReadAs<uint64_t>(sequence_pointer).value_or(0);
  // A small stack may have something else just below it.
  const uint64_t sp = SpOf(detour.registers);
  const std::string below_stack = memory_.Read(sp, detour.stack.size());
  const auto restore = [&] {
    if (sequence != 0) (void)memory_.WriteAs(sequence_pointer, sequence);
    RestoreVectors(tid_, detour);
    SetRegisters(tid_, *original);
    if (!below_stack.empty()) (void)memory_.Write(sp, below_stack);
    (void)memory_.Write(code_address_, std::string(kDetourCodeBytes, '\0'));
  };
  if (!detour.stack.empty()) PMUD_TRY(memory_.Write(sp, detour.stack));
  PMUD_TRY(memory_.Write(code_address_, detour.code));
  SetRegisters(tid_, detour.registers);

  PMUD_ASSIGN(const StopEvent stop, RunToSyscallOrSignal());
  if (stop.kind == StopEvent::Kind::kSignal) {
    restore();
    PMUD_TRY(Park(stop.signal));
    return std::optional<uint64_t>();
  }

  // The filter is suspended for this one call, and only once the target can no longer change it.
  const Syscall entered = SyscallOf(tid_).value_or(Syscall());
  const bool is_ours = entered.number == number && entered.arguments == arguments;
  if (has_seccomp_ && is_ours) thread_.lacks_seccomp = SetSeccomp(tid_, Seccomp::kSuspended).ok();
  PMUD_TRY(RunToNextStop(Until::kSyscall));
  RestoreSeccomp(thread_);
  const std::optional<Syscall> ended = SyscallOf(tid_);
  PMUD_TRY(Park(/*signal=*/0));
  restore();
  if (!ended || !is_ours) return Fail("it did not make the system call that it was given");
  return std::optional<uint64_t>(ended->result);
}

// The call ends at once, since the thread has been asked to park.
Result<> Injector::RevealRestart() {
  const std::optional<user_regs_struct> thread = RegistersOf(tid_);
  if (!thread || !MayHideRestart(*thread, memory_)) return Ok{};
  PMUD_ASSIGN(const StopEvent stop, RunToSyscallOrSignal());
  return Park(stop.kind == StopEvent::Kind::kSignal ? stop.signal : 0);
}

Result<StopEvent> Injector::RunToSyscallOrSignal() {
  StopEvent stop;
  do {
    PMUD_ASSIGN(stop, RunToNextStop(Until::kSyscall));
  } while (stop.kind != StopEvent::Kind::kSyscall && stop.kind != StopEvent::Kind::kSignal);
  return stop;
}

Result<StopEvent> Injector::RunToNextStop(Until until, int signal) {
  using enum StopEvent::Kind;
  Continue(tid_, until, signal);
  const std::optional<StopEvent> event = events_.NextOf(tid_);
  if (!event) {
    const bool is_alive = !events_.HasKeptFor(tid_) && TracerOf(tid_) != 0;
    if (!is_alive) return ThreadHasGone();
    thread_.is_parked = false;
    thread_.space->late_call = LateCall{tid_, code_address_};
    return ThreadIsLate();
  }
  if (event->kind == kParked || event->kind == kGroupStop) {
    thread_.is_in_group_stop = event->kind == kGroupStop;
  } else if (event->kind != kSignal && event->kind != kSyscall) {
    events_.KeepForLater(*event);
    return ThreadHasGone();
  }
  return *event;
}

// The kernel parks a thread before it takes another signal, and before it runs an instruction.
Result<> Injector::Park(int signal) {
  if (signal != 0) thread_.interrupted.OnStop(tid_, signal, memory_);
  Interrupt(tid_);
  PMUD_TRY(RunToNextStop(Until::kEvent, signal));
  return Ok{};
}

void FollowLateCall(Tracee& thread) {
  if (!thread.has_late_call()) return;
  RestoreSeccomp(thread);
  std::optional<LateCall>& call = thread.space->late_call;
  const std::optional<user_regs_struct> registers = RegistersOf(thread.tid);
  const bool is_inside = registers && PcOf(*registers) - call->code_address < kDetourCodeBytes;
  if (!is_inside) call.reset();
}

bool HasInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  return memory.Read(AddressOfInjectedCode(mappings), kDetourSignature.size()) == kDetourSignature;
}

bool IsInInjectedCode(const std::vector<Mapping>& mappings, uint64_t pc) {
  return pc - AddressOfInjectedCode(mappings) < kDetourCodeBytes;
}

void EraseInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  if (HasInjectedCode(memory, mappings))
    (void)memory.Write(AddressOfInjectedCode(mappings), std::string(kDetourCodeBytes, '\0'));
}

}  // namespace pmud
