#include "daemon/server/config_watch.h"

#include <utility>

#include "common/clock.h"
#include "daemon/config/config.h"

namespace pmud {

// The reload says what is wrong with a file that cannot be read.
std::optional<std::string> ConfigWatch::Read() const {
  const Result<std::string> content = ReadConfigBytes(path_);
  return content.ok() ? std::optional(*content) : std::nullopt;
}

bool ConfigWatch::HasChanged() {
  if (NowNs() < next_look_ns_) return false;
  next_look_ns_ = NowNs() + kNsPerSecond / 2;
  const std::optional<std::string> before = std::exchange(seen_, Read());
  if (seen_ != before || seen_ == applied_) return false;
  applied_ = seen_;
  return true;
}

}  // namespace pmud
