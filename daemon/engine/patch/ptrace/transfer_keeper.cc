#include "daemon/engine/patch/ptrace/transfer_keeper.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <csignal>

#include "common/text.h"
#include "daemon/engine/patch/ptrace/injector.h"
#include "daemon/engine/patch/ptrace/interrupted_calls.h"
#include "daemon/engine/patch/ptrace/signal_actions.h"
#include "daemon/engine/patch/ptrace/transfer_code.h"

namespace pmud {
namespace {

uint64_t AddressOfCode(const std::vector<Mapping>& mappings) {
  return AddressOfInjectedCode(mappings) - kTransferCode.size();
}

// Returns where it is, or 0 if there is no room.
uint64_t PutCode(pid_t tid, const ProcessMemory& memory) {
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(tid);
  if (!mappings.ok()) return 0;
  const uint64_t address = AddressOfCode(*mappings);
  const std::string content = memory.Read(address, kTransferCode.size());
  const bool is_free =
      content == kTransferCode || content == std::string(kTransferCode.size(), '\0');
  return is_free && memory.Write(address, kTransferCode).ok() ? address : 0;
}

// `path` leads to a Unix socket of the thread.
bool IsListedAsStream(pid_t tid, const std::string& path) {
  constexpr size_t kTypeColumn = 4;
  constexpr size_t kInodeColumn = 6;
  struct stat socket {};
  const Result<std::string> table = ReadFile(fmt::format("/proc/{}/net/unix", tid));
  if (!table.ok() || stat(path.c_str(), &socket) != 0) return false;
  for (const std::string_view line : Split(*table, '\n')) {
    const std::vector<std::string_view> columns = Split(line, ' ');
    if (columns.size() > kInodeColumn && ParseNumber<ino_t>(columns[kInodeColumn]) == socket.st_ino)
      return ParseNumber<int>(columns[kTypeColumn]) == SOCK_STREAM;
  }
  return false;
}

// On any other socket, a short result is a whole message.
bool IsStreamSocket(pid_t tid, uint64_t descriptor) {
  const std::string path = fmt::format("/proc/{}/fd/{}", tid, static_cast<int>(descriptor));
  std::array<char, 32> name{};
  getxattr(path.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol = name.data();
  // Older kernels have this one name for every type of Unix socket.
  if (protocol == "UNIX") return IsListedAsStream(tid, path);
  return protocol.starts_with("TCP") || protocol == "UNIX-STREAM";
}

// This changes only the copy of the registers.
bool EnterCode(pid_t tid, user_regs_struct& thread, const Syscall& call,
               const ProcessMemory& memory) {
  // Go has this handler. It has no stack to spare, and expects short transfers.
  if (HasHandlerFor(tid, SIGURG)) return false;
  if (call.number == SYS_recvfrom && !IsStreamSocket(tid, call.arguments[0])) return false;
  const uint64_t code = PutCode(tid, memory);
  return code != 0 && EnterTransferCode(tid, thread, call, code, memory);
}

}  // namespace

void KeepTransferGoing(pid_t tid, int signal, const std::optional<Syscall>& call,
                       const ProcessMemory& memory) {
  const bool is_short = call && IsShortTransfer(*call);
  if (!is_short && signal == 0) return;
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread) return;
  const bool is_in_code = IsInTransferCode(*thread, memory);
  if (!is_short && !is_in_code) return;

  if (signal != 0 && !IgnoresSignal(tid, signal)) {
    // A handler is about to run, or the process to stop or to die. It must see the program's own
    // pc.
    if (is_in_code && LeaveTransferCode(*thread, memory)) SetRegisters(tid, *thread);
    return;
  }
  if (!is_short) return;
  if (!is_in_code && !EnterCode(tid, *thread, *call, memory)) return;
  Syscall rest = *call;
  rest.arguments[1] += call->result;
  rest.arguments[2] -= call->result;
  RestartSyscall(*thread, rest);
  SetRegisters(tid, *thread);
}

bool HasTransferCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings) {
  return memory.Read(AddressOfCode(mappings), kTransferCode.size()) == kTransferCode;
}

void EraseTransferCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings,
                       const std::vector<ResumePoint>& points) {
  const uint64_t address = AddressOfCode(mappings);
  const auto is_in_code = [&](const ResumePoint& point) {
    return point.pc - address < kTransferCode.size();
  };
  if (HasTransferCode(memory, mappings) && std::ranges::none_of(points, is_in_code))
    (void)memory.Write(address, std::string(kTransferCode.size(), '\0'));
}

}  // namespace pmud
