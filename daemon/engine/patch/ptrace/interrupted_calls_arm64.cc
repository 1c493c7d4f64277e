// On arm64 the kernel settles a call's fate before it stops the thread. It either moves the pc back
// to the svc, or leaves the result in place of the first argument, which no tracer can then get.
//
// So a call can be made again only if /proc has shown that argument before the stop: while the
// thread slept in the call, or while it was stopped at the call's exit. A thread that is found in
// such a call therefore stops at system calls until that one has ended. Any other call keeps its
// result, as it would after Ctrl-Z, because a guess could send data to the wrong descriptor.
#include <sys/syscall.h>

#include <algorithm>

#include "common/os/fd.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/engine/patch/ptrace/interrupted_calls.h"
#include "daemon/engine/patch/ptrace/signal_actions.h"
#include "daemon/engine/patch/ptrace/syscalls_arm64.h"

namespace pmud {
namespace {

// The result has the call's number, its six arguments, the sp and the pc.
std::string ReadCallLine(pid_t tid) {
  const Result<std::string> line = ReadFile(fmt::format("/proc/{}/syscall", tid));
  return line.ok() ? *line : "";
}

// Returns the first argument, if all the rest of the line is as the registers have it.
std::optional<uint64_t> FirstArgumentIn(std::string_view line, const Syscall& call, uint64_t sp) {
  const std::string start = fmt::format("{} 0x", call.number);
  const Syscall::Arguments& arguments = call.arguments;
  const std::string end =
      fmt::format(" {:#x} {:#x} {:#x} {:#x} {:#x} {:#x} {:#x}\n", arguments[1], arguments[2],
                  arguments[3], arguments[4], arguments[5], sp, call.pc);
  if (!line.starts_with(start) || !line.ends_with(end)) return std::nullopt;
  line.remove_prefix(start.size());
  return ParseNumber<uint64_t>(line.substr(0, line.find(' ')), 16);
}

bool IsAmong(long number, std::initializer_list<long> numbers) {
  return std::ranges::count(numbers, number) > 0;
}

// These fail with EINTR whenever a handler runs, even one with SA_RESTART.
bool IsWait(long number) {
  return IsAmong(number, {SYS_epoll_pwait, SYS_epoll_pwait2, SYS_ppoll, SYS_pselect6,
                          SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
                          SYS_msgrcv, SYS_msgsnd, SYS_io_getevents});
}

std::optional<uint64_t> ReadWriteCount(pid_t tid) {
  constexpr std::string_view kField = "syscw: ";
  const Result<std::string> text = ReadFile(fmt::format("/proc/{0}/task/{0}/io", tid));
  if (!text.ok()) return std::nullopt;
  for (const std::string_view line : Split(*text, '\n')) {
    if (line.starts_with(kField)) return ParseNumber<uint64_t>(line.substr(kField.size()));
  }
  return std::nullopt;
}

// Returns a number that goes up by just 1 if the thread stops in the call that it now sleeps in.
// A thread may send one buffer to many sockets in turn without a sleep, so those have none.
std::optional<uint64_t> ReadProgress(pid_t tid, long number) {
  if (number == SYS_write) return ReadWriteCount(tid);
  if (!IsWait(number) && number != SYS_io_uring_enter) return std::nullopt;
  const Result<std::string> sleeps = ReadStatusField(tid, "voluntary_ctxt_switches");
  return sleeps.ok() ? ParseNumber<uint64_t>(*sleeps) : std::nullopt;
}

bool IsSameCall(const Syscall& about_to_be_made, const Syscall& made) {
  return about_to_be_made.pc + kSvcBytes == made.pc && about_to_be_made.number == made.number &&
         about_to_be_made.arguments == made.arguments;
}

bool MayHaveBeenCutShort(const Syscall& call) {
  return (call.result == -EINTR && IsSafeToRestart(call.number)) || IsShortTransfer(call);
}

}  // namespace

void InterruptedCalls::BeforeStop(pid_t tid) {
  const bool is_seen_at_exit = sighting_ && !sighting_->progress;
  if (is_seen_at_exit) return;
  sighting_.reset();
  const std::string line = ReadCallLine(tid);
  const long number = ParseNumber<long>(line.substr(0, line.find(' '))).value_or(-1);
  if (!IsSafeToRestart(number)) return;
  // The line is read again, because it must not be older than the number.
  if (const std::optional<uint64_t> progress = ReadProgress(tid, number))
    sighting_ = {ReadCallLine(tid), progress};
}

bool InterruptedCalls::OnSyscallStop(pid_t tid, const Syscall& call) {
  constexpr long kFirstRestartResult = -512;
  if (MayHaveBeenCutShort(call)) {
    sighting_ = {ReadCallLine(tid), std::nullopt};
    return true;
  }
  if (call.result != -ENOSYS && call.result != kFirstRestartResult) watches_syscalls_ = false;
  return false;
}

std::optional<Syscall> InterruptedCalls::OnStop(pid_t tid, int signal,
                                                const ProcessMemory& memory) {
  const std::optional<Sighting> sighting = std::exchange(sighting_, std::nullopt);
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread) return std::nullopt;
  Syscall call{.number = static_cast<long>(thread->regs[kSyscallNumberRegister]),
               .result = static_cast<long>(thread->regs[0]),
               .pc = thread->pc};
  std::copy_n(thread->regs, call.arguments.size(), call.arguments.begin());
  if (!IsSafeToRestart(call.number) && !IsWait(call.number)) return std::nullopt;

  const bool is_before_call = IsSvcAt(thread->pc, memory);
  const bool is_cut_short = MayHaveBeenCutShort(call) && IsSvcAt(thread->pc - kSvcBytes, memory);
  if (!is_before_call && !is_cut_short) return std::nullopt;
  if (signal != 0 && HasHandlerFor(tid, signal)) {
    // If it was we who moved the pc back, the kernel does not know that the call is to fail.
    if (is_before_call && (IsWait(call.number) || IsSameCall(call, last_failed_))) {
      thread->pc += kSvcBytes;
      SetSyscallResult(*thread, -EINTR);
      SetRegisters(tid, *thread);
    }
    return std::nullopt;
  }
  if (is_before_call) {
    if (IsSafeToRestart(call.number)) watches_syscalls_ = true;
    return std::nullopt;
  }

  const std::optional<uint64_t> first_argument =
      sighting ? FirstArgumentIn(sighting->line, call, thread->sp) : std::nullopt;
  if (!first_argument ||
      (sighting->progress && ReadProgress(tid, call.number) != *sighting->progress + 1)) {
    has_missed_call_ = true;
    return std::nullopt;
  }
  call.arguments[0] = *first_argument;
  if (call.result == -EINTR) last_failed_ = call;
  watches_syscalls_ = true;
  return call;
}

void RestartSyscall(user_regs_struct& thread, const Syscall& call) {
  std::ranges::copy(call.arguments, thread.regs);
  thread.pc -= kSvcBytes;
}

void SetSyscallResult(user_regs_struct& thread, long result) { thread.regs[0] = result; }

}  // namespace pmud
