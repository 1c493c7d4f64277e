// The one place that decides who may do what.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/result.h"
#include "daemon/access/rights.h"
#include "proto/control.pb.h"

namespace pmud {

struct AllowedGroup {
  std::string name;
  gid_t gid = 0;
};

Result<Caller> IdentifyCaller(int socket);

// All that is then done for the request is done with these rights.
Result<Rights> Authorize(const Caller& caller, const std::optional<AllowedGroup>& group,
                         const pb::Request& request);

}  // namespace pmud
