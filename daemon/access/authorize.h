// Decides whether a client may use the daemon at all, and with which rights. Root may do anything,
// the users in the allowed group are confined to their own processes (see rights.h), and everyone
// else is refused.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/result.h"
#include "daemon/access/rights.h"

namespace pmud {

// The group of --allow-group, or of allow_group in the config.
struct AllowedGroup {
  std::string name;
  gid_t gid = 0;
};

// Asks the kernel who is at the other end of a connected Unix socket.
Result<Caller> IdentifyCaller(int socket);

// A query is any request but a trace or a `pmuclient clean`, which both change processes.
enum class RequestKind { kQuery, kTrace };

// Returns the rights with which everything for this request must be done.
Result<Rights> Authorize(const Caller& caller, const std::optional<AllowedGroup>& group,
                         RequestKind kind);

}  // namespace pmud
