#include "daemon/access/authorize.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

namespace pmud {

Result<Caller> IdentifyCaller(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return FailErrno("cannot tell who connected");
  Caller caller{peer.pid, peer.uid, peer.gid};

  // The first call has no buffer, so it fails and reports the size that is needed.
  size = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  caller.groups.resize(size / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, caller.groups.data(), &size) != 0)
    return FailErrno("cannot tell the groups of who connected");
  return caller;
}

Result<Rights> Authorize(const Caller& caller, const std::optional<AllowedGroup>& group,
                         RequestKind kind) {
  if (caller.uid == 0) return Rights::Unconfined(caller);
  // A daemon that runs as the caller has no more rights than they do, so it may read files for
  // them.
  if (caller.uid == geteuid() && kind == RequestKind::kQuery) return Rights::Unconfined(caller);

  if (!group)
    return Fail("only root may use pmud, and you are uid {}. Run pmuclient with sudo.", caller.uid);
  const bool is_in_group =
      caller.gid == group->gid || std::ranges::count(caller.groups, group->gid) > 0;
  if (is_in_group) return Rights::Confined(caller);
  return Fail(
      "only root and members of the group {0} may use pmud, and you are uid {1}. Join {0} and log "
      "in again, or run pmuclient with sudo.",
      group->name, caller.uid);
}

}  // namespace pmud
