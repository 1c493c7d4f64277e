#include <sys/syscall.h>

#include <algorithm>

#include "daemon/engine/patch/ptrace/transfer_code.h"

namespace pmud {

using namespace std::string_view_literals;

// The call has the rest of the buffer in rsi and rdx, and the stack has a SavedCall.
constexpr std::string_view kTransferCode =
    "\x0f\x05"                          // syscall
    "\x48\x85\xc0"                      // test %rax, %rax
    "\x79\x02"                          // jns past the next instruction
    "\x31\xc0"                          // xor %eax, %eax
    "\x48\x29\xd0"                      // sub %rdx, %rax
    "\x5a"                              // pop %rdx
    "\x48\x01\xd0"                      // add %rdx, %rax
    "\x5e"                              // pop %rsi
    "\x59"                              // pop %rcx
    "\x48\x8d\xa4\x24\x80\x00\x00\x00"  // lea 128(%rsp), %rsp
    "\x3e\xff\xe1"sv;                   // notrack jmp *%rcx

namespace {

constexpr size_t kSyscallBytes = 2;

struct SavedCall {
  uint64_t size;
  uint64_t buffer;
  uint64_t return_address;
};
constexpr size_t kRedZoneBytes = 128;
constexpr size_t kFrameBytes = sizeof(SavedCall) + kRedZoneBytes;

}  // namespace

bool IsInTransferCode(const user_regs_struct& thread, const ProcessMemory& memory) {
  const uint64_t number = thread.orig_rax;
  if (number != SYS_write && number != SYS_sendto && number != SYS_recvfrom) return false;
  return memory.Read(thread.rip - kSyscallBytes, kTransferCode.size()) == kTransferCode;
}

bool EnterTransferCode(pid_t /*tid*/, user_regs_struct& thread, const Syscall& call,
                       uint64_t address, const ProcessMemory& memory) {
  const SavedCall saved{call.arguments[2], call.arguments[1], call.pc};
  thread.rsp -= kFrameBytes;
  thread.rip = address + kSyscallBytes;
  return memory.WriteAs(thread.rsp, saved).ok();
}

bool LeaveTransferCode(user_regs_struct& thread, const ProcessMemory& memory) {
  const std::optional<SavedCall> call = memory.ReadAs<SavedCall>(thread.rsp);
  if (!call) return false;
  const long moved = std::max(static_cast<long>(thread.rax), 0L);
  thread.rax = call->size - thread.rdx + moved;
  thread.rdx = call->size;
  thread.rsi = call->buffer;
  thread.rip = call->return_address;
  thread.rsp += kFrameBytes;
  return true;
}

}  // namespace pmud
