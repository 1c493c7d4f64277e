#include "daemon/server/authorize.h"

#include <sys/socket.h>
#include <unistd.h>

namespace pmud {

Result<Caller> IdentifyCaller(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return FailErrno("cannot tell who connected");
  }
  return Caller{peer.pid, peer.uid};
}

Result<> Authorize(const Caller& caller, const pb::Request& request) {
  if (caller.uid == 0) return Ok{};
  // A user's own daemon has no rights to lend, so it may read that user's files for them.
  if (caller.uid == geteuid() && !request.has_trace()) return Ok{};
  return Fail("only root may use pmud, and you are uid {}. Run pmuclient with sudo.", caller.uid);
}

}  // namespace pmud
