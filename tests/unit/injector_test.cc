// A system call that pmud has a real child make, and that takes longer than pmud waits.
#include "daemon/engine/patch/ptrace/injector.h"

#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/clock.h"
#include "daemon/engine/patch/ptrace/tracees.h"

namespace pmud::test {
namespace {

// The child has its own copy at the same address.
char injected_byte = 0;

// Forbids itself getppid. Then it answers each byte with 'y' if that still holds, and else 'n'.
[[noreturn]] void RunFilteredChild(int socket) {
  std::array<sock_filter, 4> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{rules.size(), rules.data()};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
  char byte = 0;
  do {
    byte = syscall(SYS_getppid) < 0 ? 'y' : 'n';
  } while (write(socket, &byte, 1) == 1 && read(socket, &byte, 1) == 1);
  _exit(0);
}

char AwaitAnswer(int socket, Tracees& tracees) {
  char answer = 0;
  while (recv(socket, &answer, 1, MSG_DONTWAIT) < 0) tracees.HandleNextEvent();
  return answer;
}

TEST(InjectedCall, ThatTakesTooLongLeavesTheThreadItsSeccompFilter) {
  if (geteuid() != 0 || IsUnderSeccomp(getpid()))
    GTEST_SKIP() << "to suspend a filter needs root, and no filter of its own";
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Fd own_end(ends[0]);
  const Fd childs_end(ends[1]);
  const pid_t child = fork();
  if (child == 0) RunFilteredChild(childs_end.get());

  const std::unique_ptr<StopEvents> events = *StopEvents::Create();
  events->SetTick(kNsPerMs);
  TraceeListener no_listener;
  Tracees tracees(*events, no_listener, Tracee::Role::kUntracedChild);
  const SpacePointer space = *tracees.Seize(child, Tracee::Role::kTarget);
  ASSERT_EQ(AwaitAnswer(own_end.get(), tracees), 'y');
  while (!tracees.Hold(*space)) ASSERT_FALSE(space->tids.empty());

  Injector injector = tracees.InjectorFor(child);
  const Injector::Arguments one_byte{static_cast<uint64_t>(childs_end.get()),
                                     reinterpret_cast<uint64_t>(&injected_byte), 1};
  const Result<uint64_t> late = injector.Call("read", SYS_read, one_byte);
  ASSERT_FALSE(late.ok());
  EXPECT_THAT(late.error().message, testing::HasSubstr("did not stop in time"));
  EXPECT_FALSE(injector.CheckIsParked().ok());
  EXPECT_TRUE(tracees.at(child).has_late_call());

  // One byte ends the injected call, and the other asks the child.
  ASSERT_TRUE(WriteAll(own_end.get(), "12").ok());
  tracees.Release(*space);
  EXPECT_EQ(AwaitAnswer(own_end.get(), tracees), 'y');

  // Once the thread has left the injected instructions, there can be other calls.
  while (!tracees.Hold(*space)) ASSERT_FALSE(space->tids.empty());
  const Result<uint64_t> pid = tracees.InjectorFor(child).Call("getpid", SYS_getpid, {});
  ASSERT_TRUE(pid.ok()) << pid.error().message;
  EXPECT_EQ(*pid, child);

  kill(child, SIGKILL);
  while (!space->tids.empty()) tracees.HandleNextEvent();
}

}  // namespace
}  // namespace pmud::test
