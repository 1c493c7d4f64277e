#include "daemon/engine/patch/ptrace/injector.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/engine/patch/ptrace/sleep_keeper.h"

namespace pmud {
namespace {

using namespace std::string_view_literals;

constexpr size_t kCodeBytes = 128;
constexpr auto kSyscall = "\x0f\x05"sv;
constexpr auto kCodeSignature = "\x0f\x05\x48\xb8"sv;
constexpr auto kJumpThroughNextWord = "\xff\x25\x00\x00\x00\x00"sv;
constexpr int kMaxSignalsFirst = 1000;

// The system call, and then what the kernel would have done on the way back to the thread.
std::string CodeThatResumes(user_regs_struct thread) {
  if (WillRestartSyscall(thread)) {
    const bool keeps_deadline = static_cast<long>(thread.rax) == -kRestartWithBlock;
    thread.rax = keeps_deadline ? SYS_restart_syscall : thread.orig_rax;
    thread.rip -= kSyscall.size();
  }
  // These are the opcodes of movabs, for each register that we or the kernel will have changed.
  const std::initializer_list<std::pair<std::string_view, uint64_t>> loads{
      {"\x48\xb8", thread.rax}, {"\x48\xb9", thread.rcx}, {"\x48\xba", thread.rdx},
      {"\x48\xbe", thread.rsi}, {"\x48\xbf", thread.rdi}, {"\x49\xb8", thread.r8},
      {"\x49\xb9", thread.r9},  {"\x49\xba", thread.r10}, {"\x49\xbb", thread.r11}};
  std::string code(kSyscall);
  for (const auto& [opcode, value] : loads) {
    code += opcode;
    AppendBytes(code, value);
  }
  code += kJumpThroughNextWord;
  AppendBytes(code, thread.rip);
  return code;
}

user_regs_struct WithSyscall(user_regs_struct thread, uint64_t pc, long number,
                             const Injector::Arguments& arguments) {
  thread.rip = pc;
  thread.rax = number;
  thread.orig_rax = -1;  // No system call is to be restarted.
  thread.rdi = arguments[0];
  thread.rsi = arguments[1];
  thread.rdx = arguments[2];
  thread.r10 = arguments[3];
  thread.r8 = arguments[4];
  thread.r9 = arguments[5];
  return thread;
}

bool IsSyscall(const user_regs_struct& thread, long number, const Injector::Arguments& arguments) {
  const Injector::Arguments actual{thread.rdi, thread.rsi, thread.rdx,
                                   thread.r10, thread.r8,  thread.r9};
  return static_cast<long>(thread.orig_rax) == number && actual == arguments;
}

// Returns 0 if there is no room.
uint64_t FindRoomForCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  const uint64_t address = AddressOfInjectedCode(mappings);
  const std::string content = memory.Read(address, kCodeBytes);
  const bool is_free =
      content == std::string(kCodeBytes, '\0') || content.starts_with(kCodeSignature);
  return is_free ? address : 0;
}

// The thread may be inside a restartable sequence, as an allocator's fast path is. The kernel
// clears this word when it finds the thread elsewhere, and would then not abort the sequence.
uint64_t AddressOfSequencePointer(pid_t tid) {
  __ptrace_rseq_configuration registration{};
  ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof registration, &registration);
  if (registration.rseq_abi_pointer == 0) return 0;
  return registration.rseq_abi_pointer + offsetof(rseq, rseq_cs);
}

Error ThreadHasGone() { return Error{"it has exited", ESRCH}; }

}  // namespace

uint64_t AddressOfInjectedCode(const std::vector<Mapping>& mappings) {
  const auto vdso = std::ranges::find(mappings, "[vdso]", &Mapping::path);
  return vdso == mappings.end() ? 0 : vdso->end - kCodeBytes;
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
  PMUD_TRY(Prepare());
  for (int attempt = 0; attempt < kMaxSignalsFirst; ++attempt) {
    PMUD_ASSIGN(const std::optional<uint64_t> result, TryCall(number, arguments));
    if (!result) continue;
    if (*result < -kMaxErrno) return *result;
    return SystemError(static_cast<int>(-*result), fmt::format("{} fails in it", name));
  }
  return Fail("it gets signals without a pause");
}

Result<std::optional<uint64_t>> Injector::TryCall(long number, const Arguments& arguments) {
  const std::optional<user_regs_struct> original = RegistersOf(tid_);
  if (!original) return ThreadHasGone();
  if (original->rip - code_address_ < kCodeBytes)
    return Fail("it has yet to finish a system call for a pmud that was killed");
  const uint64_t sequence_pointer = AddressOfSequencePointer(tid_);
  const uint64_t sequence = memory_.ReadAs<uint64_t>(sequence_pointer).value_or(0);
  const auto restore = [&] {
    if (sequence != 0) (void)memory_.WriteAs(sequence_pointer, sequence);
    SetRegisters(tid_, *original);
    (void)memory_.Write(code_address_, std::string(kCodeBytes, '\0'));
  };
  PMUD_TRY(memory_.Write(code_address_, CodeThatResumes(*original)));
  SetRegisters(tid_, WithSyscall(*original, code_address_, number, arguments));

  StopEvent stop;
  do {
    PMUD_ASSIGN(stop, RunToNextStop(Until::kSyscall));
  } while (stop.kind != StopEvent::Kind::kSyscall && stop.kind != StopEvent::Kind::kSignal);
  if (stop.kind == StopEvent::Kind::kSignal) {
    restore();
    PMUD_TRY(Park(stop.signal));
    return std::optional<uint64_t>();
  }

  // The filter is suspended for this one call, and only once the target can no longer change it.
  const bool is_ours = IsSyscall(RegistersOf(tid_).value_or(*original), number, arguments);
  if (has_seccomp_ && is_ours) (void)SetSeccomp(tid_, Seccomp::kSuspended);
  PMUD_TRY(RunToNextStop(Until::kSyscall));
  if (has_seccomp_) (void)SetSeccomp(tid_, Seccomp::kApplies);
  const std::optional<user_regs_struct> after = RegistersOf(tid_);
  PMUD_TRY(Park(/*signal=*/0));
  restore();
  if (!after || !is_ours) return Fail("it did not make the system call that it was given");
  return std::optional<uint64_t>(after->rax);
}

Result<StopEvent> Injector::RunToNextStop(Until until, int signal) {
  using enum StopEvent::Kind;
  Continue(tid_, until, signal);
  const std::optional<StopEvent> event = events_.NextOf(tid_);
  if (!event) return ThreadHasGone();
  if (event->kind == kParked || event->kind == kGroupStop) {
    is_in_group_stop_ = event->kind == kGroupStop;
  } else if (event->kind != kSignal && event->kind != kSyscall) {
    events_.KeepForLater(*event);
    return ThreadHasGone();
  }
  return *event;
}

// The kernel parks a thread before it takes another signal, and before it runs an instruction.
Result<> Injector::Park(int signal) {
  Interrupt(tid_);
  PMUD_TRY(RunToNextStop(Until::kEvent, signal));
  return Ok{};
}

bool HasInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  return memory.Read(AddressOfInjectedCode(mappings), kCodeSignature.size()) == kCodeSignature;
}

bool IsInInjectedCode(const std::vector<Mapping>& mappings, uint64_t pc) {
  return pc - AddressOfInjectedCode(mappings) < kCodeBytes;
}

void EraseInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  if (HasInjectedCode(memory, mappings))
    (void)memory.Write(AddressOfInjectedCode(mappings), std::string(kCodeBytes, '\0'));
}

}  // namespace pmud
