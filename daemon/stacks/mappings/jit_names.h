// Names the code that a JIT compiler has generated. Runtimes write /tmp/perf-PID.map when asked to,
// with a line for each function that they compile:
//
//   7f3a1c004000 1a0 LazyCompile:*parse app.js:12
//
// A runtime reuses addresses, and then appends a line with the new name. The map has no times, so a
// hit gets the latest name that is not known to have been written after it. A JVM writes
// its map only on request, and each time from the start.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "daemon/access/rights.h"
#include "daemon/async/task.h"

namespace pmud {

class JitNames {
 public:
  struct Function {
    uint64_t start = 0;
    uint64_t end = 0;
    std::string name;
    uint64_t written_after_ns = 0;          // Its line was certainly not there before this time.
    std::vector<const Function*> replaced;  // The earlier functions that it overlaps, by address.
  };

  explicit JitNames(Rights rights) : rights_(std::move(rights)) {}

  // Whether everything has been read that was in the process's map at that time.
  bool IsReadUpTo(pid_t pid, uint64_t time_ns) const;
  // Reads what is new in the process's map. A map that was last written before `started_ns`, by the
  // wall clock, was left by an earlier process with that pid, and is ignored.
  Task<> Update(pid_t pid, uint64_t started_ns);

  // These two go by the last Update.
  bool HasMap(pid_t pid) const;
  bool HasAny(pid_t pid, const std::function<bool(const Function&)>& test) const;

  // Returns the function that was at the address at that time, or null if the map has none. The
  // function lives as long as this object.
  const Function* Find(pid_t pid, uint64_t time_ns, uint64_t address) const;

 private:
  struct PerfMap {
    Fd file;
    off_t bytes_read = 0;
    uint64_t read_ns = 0;  // Everything that was written before this time has been read.
    std::string unfinished_line;
    std::string last_bytes;                        // The end of what has been read.
    std::map<uint64_t, const Function*> by_start;  // The current functions. They do not overlap.
  };

  void ReopenIfReplaced(pid_t pid, uint64_t started_ns, PerfMap& map) const;
  // Returns null if the line is not an entry.
  Function* AddLine(PerfMap& map, std::string_view line);

  const Rights rights_;
  std::map<pid_t, PerfMap> maps_;
  std::deque<Function> functions_;
  size_t total_bytes_read_ = 0;
};

}  // namespace pmud
