#include "daemon/engine/under_notices.h"

#include <fmt/core.h>

#include "common/text.h"

namespace pmud {

void AddUnderNotices(uint64_t unnoted_calls, uint64_t unwound_calls,
                     std::vector<std::string>& notices) {
  if (unnoted_calls > 0) {
    notices.push_back(fmt::format(
        "--under had no room to follow {}, as too many fibers or goroutines were in such a call at "
        "once. The hits under those are missing.",
        Counted(unnoted_calls, "call")));
  }
  if (unwound_calls > 0) {
    notices.push_back(fmt::format(
        "--under saw no return of {}, as after an exception or longjmp. Such a call counts until "
        "its place on the stack is used again, so a hit soon after one may have been kept.",
        Counted(unwound_calls, "call")));
  }
}

}  // namespace pmud
