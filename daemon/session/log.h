#pragma once

#include <unistd.h>

#include <string_view>

#include "common/fd.h"
#include "common/text.h"

namespace pmud {

// One line on the daemon's stderr. There is nowhere to report a failure to write it.
inline void Log(std::string_view line) {
  (void)WriteAll(STDERR_FILENO, fmt::format("pmud: {}\n", Printable(line)));
}

}  // namespace pmud
