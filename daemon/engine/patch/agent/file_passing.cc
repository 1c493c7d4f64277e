#include "daemon/engine/patch/agent/file_passing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "common/text.h"

namespace pmud {
namespace {

// The arguments of the system calls that pass one descriptor. The message has no data.
struct Arguments {
  std::array<int, 2> sockets{-1, -1};
  msghdr message{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};

  // `own_address` is where the process that makes the call has this struct.
  explicit Arguments(uint64_t own_address) {
    message.msg_control = reinterpret_cast<void*>(own_address + offsetof(Arguments, control));
    message.msg_controllen = control.size();
  }

  cmsghdr& header() { return *reinterpret_cast<cmsghdr*>(control.data()); }
};

// The target could have put any of its descriptors in place of the socket.
Result<Fd> BorrowSocket(pid_t tid, int socket) {
  PMUD_ASSIGN(const std::string group, ReadStatusField(tid, "Tgid"));
  const pid_t pid = ParseNumber<pid_t>(group).value_or(0);
  // From Linux 6.9 this flag gives a pidfd of a thread, which serves after the main one has exited.
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, tid, O_EXCL)));
  if (!pidfd.valid()) {
    PMUD_ASSIGN(pidfd, OpenPidfd(pid));
  }
  Fd own(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd.get(), socket, 0)));
  if (!own.valid()) return FailErrno("cannot pass it a descriptor");
  ucred maker{};
  socklen_t bytes = sizeof maker;
  if (getsockopt(own.get(), SOL_SOCKET, SO_PEERCRED, &maker, &bytes) != 0 || maker.pid != pid)
    return Fail("it has replaced the socket that it was to make");
  return own;
}

Result<> SendDescriptor(const Fd& socket, int file) {
  Arguments sent(0);
  sent.message.msg_control = sent.control.data();
  sent.header().cmsg_len = CMSG_LEN(sizeof file);
  sent.header().cmsg_level = SOL_SOCKET;
  sent.header().cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(&sent.header()), &file, sizeof file);
  if (sendmsg(socket.get(), &sent.message, MSG_DONTWAIT | MSG_NOSIGNAL) != 0)
    return FailErrno("cannot pass it a descriptor");
  return Ok{};
}

// Returns the number that the file has in the target.
Result<int> PassDescriptor(int file, std::array<int, 2> sockets, SharedScratch scratch,
                           Injector& injector) {
  PMUD_ASSIGN(const Fd socket, BorrowSocket(injector.tid(), sockets[0]));
  PMUD_TRY(SendDescriptor(socket, file));
  const uint64_t message = scratch.address_in_target + offsetof(Arguments, message);
  PMUD_TRY(
      injector.Call("recvmsg", SYS_recvmsg,
                    {static_cast<uint64_t>(sockets[1]), message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC}));
  Arguments received(0);
  std::memcpy(&received, scratch.own.data(), sizeof received);
  if (received.header().cmsg_type != SCM_RIGHTS)
    return Fail("it has no free descriptor, or may not receive one from pmud");
  return Load<int>(reinterpret_cast<const char*>(CMSG_DATA(&received.header())));
}

// This fails only if the process is gone.
void CloseInTarget(int descriptor, Injector& injector) {
  (void)injector.Call("close", SYS_close, {static_cast<uint64_t>(descriptor)});
}

}  // namespace

Result<uint64_t> MapFileInTarget(const FileMapping& mapping, SharedScratch scratch,
                                 Injector& injector) {
  Arguments arguments(scratch.address_in_target);
  if (scratch.own.size() < sizeof arguments) return Fail("there is no room to pass a descriptor");
  std::memcpy(scratch.own.data(), &arguments, sizeof arguments);
  PMUD_TRY(injector.Call("socketpair", SYS_socketpair,
                         {AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, scratch.address_in_target}));
  std::memcpy(&arguments.sockets, scratch.own.data(), sizeof arguments.sockets);
  const Result<int> passed = PassDescriptor(mapping.file, arguments.sockets, scratch, injector);
  for (const int socket : arguments.sockets) CloseInTarget(socket, injector);
  if (!passed.ok()) return passed.error();

  const int flags = mapping.flags | (mapping.address != 0 ? MAP_FIXED : 0);
  Result<uint64_t> mapped =
      injector.Call("mmap", SYS_mmap,
                    {mapping.address, mapping.bytes, static_cast<uint64_t>(mapping.protection),
                     static_cast<uint64_t>(flags), static_cast<uint64_t>(*passed), 0});
  CloseInTarget(*passed, injector);
  return mapped;
}

}  // namespace pmud
