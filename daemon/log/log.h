// The daemon's log is its stderr, which systemd sends to the journal. Much of what is logged comes
// from clients, so control characters are escaped and one call always writes exactly one line.
#pragma once

#include <string_view>

namespace pmud {

// Writes "pmud: LINE". A failure to write is ignored, since there is nowhere to report it.
void Log(std::string_view line);

// Logs a line that a client can cause at will. So that no client can flood the log, long lines are
// cut, and lines over a rate limit are only counted. Only the event loop's thread may call this.
void LogRefusal(std::string_view line);

}  // namespace pmud
