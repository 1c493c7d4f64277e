#include <sys/syscall.h>

#include "daemon/engine/patch/ptrace/detour.h"
#include "daemon/engine/patch/ptrace/restart_codes_x86.h"

namespace pmud {

using namespace std::string_view_literals;

constexpr size_t kDetourCodeBytes = 128;
constexpr std::string_view kDetourSignature = "\x0f\x05\x48\xb8"sv;

namespace {

constexpr auto kSyscall = "\x0f\x05"sv;
constexpr auto kJumpThroughNextWord = "\xff\x25\x00\x00\x00\x00"sv;

bool WillRestartSyscall(const user_regs_struct& thread) {
  const long error = -static_cast<long>(thread.rax);
  const bool is_restart_code =
      (error >= kFirstRestartCode && error <= kRestartWithoutHandler) || error == kRestartWithBlock;
  return static_cast<long>(thread.orig_rax) >= 0 && is_restart_code;
}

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
                             const Syscall::Arguments& arguments) {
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

}  // namespace

Result<Detour> PlanDetour(pid_t /*tid*/, const user_regs_struct& thread, uint64_t code_address,
                          long number, const Syscall::Arguments& arguments) {
  return Detour{CodeThatResumes(thread), WithSyscall(thread, code_address, number, arguments)};
}

void RestoreVectors(pid_t /*tid*/, const Detour& /*detour*/) {}

bool MayHideRestart(const user_regs_struct& /*thread*/, const ProcessMemory& /*memory*/) {
  return false;
}

}  // namespace pmud
