#include "daemon/engine/patch/ptrace/transfer_keeper.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <csignal>

#include "daemon/engine/patch/ptrace/injector.h"
#include "daemon/engine/patch/ptrace/signal_actions.h"
#include "daemon/engine/patch/ptrace/sleep_keeper.h"

namespace pmud {
namespace {

using namespace std::string_view_literals;

// The call has the rest of the buffer in rsi and rdx, and the stack has a SavedCall.
constexpr auto kCode =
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
constexpr size_t kSyscallBytes = 2;

struct SavedCall {
  uint64_t size;
  uint64_t buffer;
  uint64_t return_address;
};
constexpr size_t kRedZoneBytes = 128;
constexpr size_t kFrameBytes = sizeof(SavedCall) + kRedZoneBytes;

uint64_t AddressOfCode(const std::vector<Mapping>& mappings) {
  return AddressOfInjectedCode(mappings) - kCode.size();
}

// Returns where it is, or 0 if there is no room.
uint64_t PutCode(pid_t tid, const ProcessMemory& memory) {
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(tid);
  if (!mappings.ok()) return 0;
  const uint64_t address = AddressOfCode(*mappings);
  const std::string content = memory.Read(address, kCode.size());
  const bool is_free = content == kCode || content == std::string(kCode.size(), '\0');
  return is_free && memory.Write(address, kCode).ok() ? address : 0;
}

// On any other socket, a short result is a whole message.
bool IsStreamSocket(pid_t tid, uint64_t descriptor) {
  const std::string path = fmt::format("/proc/{}/fd/{}", tid, static_cast<int>(descriptor));
  std::array<char, 32> name{};
  getxattr(path.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol = name.data();
  return protocol.starts_with("TCP") || protocol == "UNIX-STREAM";
}

bool IsTransfer(const user_regs_struct& thread) {
  if (thread.orig_rax == SYS_recvfrom) return static_cast<int>(thread.r10) == MSG_WAITALL;
  return thread.orig_rax == SYS_write || thread.orig_rax == SYS_sendto;
}

uint64_t BytesMoved(const user_regs_struct& thread) {
  return std::max(static_cast<long>(thread.rax), 0L);
}

// A handler is about to run, or the process to stop or to die. It must see the program's own pc.
void ReturnFromCode(pid_t tid, user_regs_struct thread, const ProcessMemory& memory) {
  const std::optional<SavedCall> call = memory.ReadAs<SavedCall>(thread.rsp);
  if (!call) return;
  thread.rax = call->size - thread.rdx + BytesMoved(thread);
  thread.rdx = call->size;
  thread.rsi = call->buffer;
  thread.rip = call->return_address;
  thread.rsp += kFrameBytes;
  SetRegisters(tid, thread);
}

// This changes only the copy of the registers.
bool EnterCode(pid_t tid, user_regs_struct& thread, const ProcessMemory& memory) {
  // Go has this handler. It has no stack to spare, and expects short transfers.
  if (HasHandlerFor(tid, SIGURG)) return false;
  if (thread.orig_rax == SYS_recvfrom && !IsStreamSocket(tid, thread.rdi)) return false;
  const uint64_t code = PutCode(tid, memory);
  const SavedCall call{thread.rdx, thread.rsi, thread.rip};
  thread.rsp -= kFrameBytes;
  thread.rip = code + kSyscallBytes;
  return code != 0 && memory.WriteAs(thread.rsp, call).ok();
}

}  // namespace

void KeepTransferGoing(pid_t tid, int signal, const ProcessMemory& memory) {
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread || !IsTransfer(*thread)) return;
  const bool is_in_code = memory.Read(thread->rip - kSyscallBytes, kCode.size()) == kCode;
  const uint64_t moved = BytesMoved(*thread);
  const bool is_short = moved > 0 && moved < thread->rdx;
  if (!is_short && !is_in_code) return;

  if (signal != 0 && !IgnoresSignal(tid, signal)) {
    if (is_in_code) ReturnFromCode(tid, *thread, memory);
    return;
  }
  if (!is_short) return;
  if (!is_in_code && !EnterCode(tid, *thread, memory)) return;
  thread->rsi += moved;
  thread->rdx -= moved;
  thread->rax = -kRestartWithoutHandler;
  SetRegisters(tid, *thread);
}

bool HasTransferCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  return memory.Read(AddressOfCode(mappings), kCode.size()) == kCode;
}

void EraseTransferCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings,
                       const std::vector<ResumePoint>& points) {
  const uint64_t address = AddressOfCode(mappings);
  const auto is_in_code = [&](const ResumePoint& point) {
    return point.pc - address < kCode.size();
  };
  if (HasTransferCode(memory, mappings) && std::ranges::none_of(points, is_in_code))
    (void)memory.Write(address, std::string(kCode.size(), '\0'));
}

}  // namespace pmud
