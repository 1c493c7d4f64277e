#pragma once

#include <unistd.h>

#include <string_view>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/fd.h"
#include "common/text.h"

namespace pmud {

// One line on the daemon's stderr. There is nowhere to report a failure to write it.
inline void Log(std::string_view line) {
  (void)WriteAll(STDERR_FILENO, fmt::format("pmud: {}\n", Printable(line)));
}

// For lines that a client can cause at will. Past a rate they are only counted.
inline void LogRefusal(std::string_view line) {
  constexpr uint64_t kMaxPerSecond = 50;
  static uint64_t second = 0;
  static uint64_t lines = 0;
  if (const uint64_t now = NowNs() / kNsPerSecond; std::exchange(second, now) != now) {
    if (lines > kMaxPerSecond)
      Log(fmt::format("left out {} like those", Counted(lines - kMaxPerSecond, "line")));
    lines = 0;
  }
  if (++lines <= kMaxPerSecond) Log(line.substr(0, kMaxNameBytes));
}

}  // namespace pmud
