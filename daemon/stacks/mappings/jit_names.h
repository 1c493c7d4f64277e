// Names generated code from /tmp/perf-PID.map, which runtimes write for perf when asked to.
//
// A runtime reuses addresses, and appends the new name. The map has no times, so a hit gets the
// latest name that is not known to have been written after it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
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
    uint64_t written_after_ns = 0;
    std::vector<const Function*> replaced;  // the earlier ones that it overlaps, by address
  };

  explicit JitNames(Rights rights) : rights_(std::move(rights)) {}

  bool IsReadUpTo(pid_t pid, uint64_t time_ns) const;
  // Reads what has been appended to the process's map.
  Task<> Update(pid_t pid);

  // Null if the map does not have it. It lives as long as this object.
  const Function* Find(pid_t pid, uint64_t time_ns, uint64_t address) const;

 private:
  struct Map {
    Fd file;
    off_t bytes_read = 0;
    uint64_t read_ns = 0;  // all that was written before has been read
    std::string unfinished_line;
    std::map<uint64_t, const Function*> by_start;
  };

  void Open(pid_t pid, Map& map) const;
  // Null if the line is not an entry.
  Function* AddLine(Map& map, std::string_view line);

  const Rights rights_;
  std::map<pid_t, Map> maps_;
  std::deque<Function> functions_;
  size_t bytes_read_ = 0;
};

}  // namespace pmud
