#include "daemon/log/log.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/fd.h"
#include "common/text.h"

namespace pmud {

void Log(std::string_view line) {
  (void)WriteAll(STDERR_FILENO, fmt::format("pmud: {}\n", Printable(line)));
}

void LogRefusal(std::string_view line) {
  constexpr uint64_t kMaxLinesPerSecond = 50;
  static uint64_t counted_second = 0;
  static uint64_t lines_in_second = 0;

  const uint64_t second = NowNs() / kNsPerSecond;
  if (second != counted_second) {
    if (lines_in_second > kMaxLinesPerSecond) {
      const uint64_t left_out = lines_in_second - kMaxLinesPerSecond;
      Log(fmt::format("left out {} like those", Counted(left_out, "line")));
    }
    counted_second = second;
    lines_in_second = 0;
  }
  ++lines_in_second;
  if (lines_in_second <= kMaxLinesPerSecond) Log(line.substr(0, kMaxNameBytes));
}

}  // namespace pmud
