#include "daemon/engine/patch/ptrace/stop_events.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr uint64_t kPatienceNs = 2 * kNsPerSecond;
constexpr long kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                          PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC |
                          PTRACE_O_TRACEEXIT;

StopEvent::Kind KindOf(int status) {
  using enum StopEvent::Kind;
  constexpr int kSyscallTrap = SIGTRAP | 0x80;
  if (!WIFSTOPPED(status)) return kGone;
  switch (status >> 16) {
    case 0:
      return WSTOPSIG(status) == kSyscallTrap ? kSyscall : kSignal;
    case PTRACE_EVENT_STOP:
      return WSTOPSIG(status) == SIGTRAP ? kParked : kGroupStop;
    case PTRACE_EVENT_VFORK_DONE:
      return kVforkDone;
    case PTRACE_EVENT_EXEC:
      return kExec;
    case PTRACE_EVENT_EXIT:
      return kExit;
    default:
      return kNewTask;
  }
}

// `tid` is 0 for any thread.
//
// Taking a stop makes the kernel forget its signal, which would be lost if the daemon were killed
// next. So a stop for a signal is only looked at. It goes away when its thread is continued.
std::optional<StopEvent> WaitForEvent(pid_t tid, int flags = 0) {
  constexpr int kOwnTracees = __WALL | __WNOTHREAD;
  siginfo_t peeked{};
  const int peek = WEXITED | WSTOPPED | WNOWAIT | kOwnTracees | flags;
  const bool has_failed = waitid(tid == 0 ? P_ALL : P_PID, tid, &peeked, peek) != 0;
  if (has_failed && errno == ECHILD && (flags & WNOHANG) == 0) pause();
  if (has_failed || peeked.si_pid == 0) return std::nullopt;
  const bool is_signal = peeked.si_code == CLD_TRAPPED && peeked.si_status < NSIG;
  if (is_signal) return StopEvent{peeked.si_pid, StopEvent::Kind::kSignal, peeked.si_status};

  int status = 0;
  if (waitpid(peeked.si_pid, &status, kOwnTracees | WNOHANG) <= 0) return std::nullopt;
  return StopEvent{peeked.si_pid, KindOf(status), WSTOPSIG(status)};
}

}  // namespace

Result<std::unique_ptr<StopEvents>> StopEvents::Create() {
  // The timer's signal goes only to this thread, and does nothing but end its wait.
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGRTMIN, &action, nullptr);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMIN);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);

  sigevent delivery{};
  delivery.sigev_notify = SIGEV_THREAD_ID;
  delivery.sigev_signo = SIGRTMIN;
  delivery._sigev_un._tid = gettid();
  timer_t timer = nullptr;
  if (timer_create(CLOCK_MONOTONIC, &delivery, &timer) != 0)
    return FailErrno("cannot make a timer");
  return std::unique_ptr<StopEvents>(new StopEvents(timer));
}

StopEvents::~StopEvents() { timer_delete(timer_); }

void StopEvents::SetTick(uint64_t tick_ns) {
  if (std::exchange(tick_ns_, tick_ns) == tick_ns) return;
  const timespec tick{.tv_nsec = static_cast<long>(tick_ns)};
  const itimerspec schedule{tick, tick};
  timer_settime(timer_, 0, &schedule, nullptr);
}

std::optional<StopEvent> StopEvents::Next() {
  if (kept_.empty()) return WaitForEvent(/*tid=*/0);
  const StopEvent event = kept_.front();
  kept_.pop_front();
  return event;
}

bool StopEvents::HasKeptFor(pid_t tid) const {
  return std::ranges::count(kept_, tid, &StopEvent::tid) > 0;
}

std::optional<StopEvent> StopEvents::NextOf(pid_t tid) {
  // A parked thread can have another event only if it has been killed.
  if (HasKeptFor(tid)) return std::nullopt;
  const uint64_t deadline_ns = NowNs() + kPatienceNs;
  while (NowNs() < deadline_ns) {
    if (const std::optional<StopEvent> event = WaitForEvent(tid)) return event;
  }
  return std::nullopt;
}

std::optional<StopEvent> TakeEventOf(pid_t tid) { return WaitForEvent(tid, WNOHANG); }

pid_t TracerOf(pid_t tid) {
  const Result<std::string> tracer = ReadStatusField(tid, "TracerPid");
  return tracer.ok() ? ParseNumber<pid_t>(*tracer).value_or(0) : 0;
}

Result<> Seize(pid_t tid) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, kOptions) != 0) return FailErrno("cannot ptrace it");
  return Ok{};
}

void Interrupt(pid_t tid) { ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr); }

void Continue(pid_t tid, Until until, int signal) {
  ptrace(until == Until::kSyscall ? PTRACE_SYSCALL : PTRACE_CONT, tid, nullptr, long{signal});
}

void Listen(pid_t tid) { ptrace(PTRACE_LISTEN, tid, nullptr, nullptr); }

void Detach(pid_t tid) { ptrace(PTRACE_DETACH, tid, nullptr, nullptr); }

bool IsFault(pid_t tid, int signal) {
  if (signal != SIGSEGV && signal != SIGBUS && signal != SIGFPE && signal != SIGILL) return false;
  siginfo_t details{};
  ptrace(PTRACE_GETSIGINFO, tid, nullptr, &details);
  return details.si_code > 0;  // Those that a process has sent have 0 or less.
}

pid_t OtherTidOfEvent(pid_t tid) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &message);
  // A thread that has been killed meanwhile is at its exit, where the message is its status.
  siginfo_t details{};
  const bool is_stopped = ptrace(PTRACE_GETSIGINFO, tid, nullptr, &details) == 0;
  if (!is_stopped || details.si_code >> 8 == PTRACE_EVENT_EXIT) return 0;
  return static_cast<pid_t>(message);
}

Result<> SetSeccomp(pid_t tid, Seccomp seccomp) {
  const long options = kOptions | (seccomp == Seccomp::kSuspended ? PTRACE_O_SUSPEND_SECCOMP : 0);
  if (ptrace(PTRACE_SETOPTIONS, tid, nullptr, options) == 0) return Ok{};
  return Fail(
      "it has a seccomp filter, which pmud can pass only if it has none itself. The service has "
      "one, and a pmud that you start by hand does not");
}

}  // namespace pmud
