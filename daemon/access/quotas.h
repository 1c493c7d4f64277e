// What each user holds, against the limits of the config.
#pragma once

#include <array>
#include <map>

#include "daemon/config/config.h"
#include "daemon/state/services.h"

namespace pmud {

class Quotas {
 public:
  // Root has only a limit on sessions, for the detached ones.
  Quota Of(uid_t uid, const QuotaLimits& limits);

 private:
  using Count = std::shared_ptr<std::atomic<uint64_t>>;
  std::map<uid_t, std::array<Count, 6>> held_;
};

}  // namespace pmud
