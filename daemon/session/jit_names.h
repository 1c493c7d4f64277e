// Names generated code from /tmp/perf-PID.map, which runtimes write for perf when asked to.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>

#include "common/fd.h"
#include "daemon/capture/rights.h"

namespace pmud {

class JitNames {
 public:
  struct Function {
    uint64_t start = 0;
    uint64_t end = 0;
    std::string name;
  };

  // Reads what has been appended to the process's map.
  void Update(pid_t pid, const Rights& rights);
  // Null if the map does not have it. Of entries that overlap, the later holds.
  const Function* Find(pid_t pid, uint64_t address) const;

 private:
  struct Map {
    Fd file;
    std::string unfinished_line;
    std::map<uint64_t, Function> by_start;

    void AddLine(std::string_view line);
  };

  std::map<pid_t, Map> maps_;
  size_t bytes_read_ = 0;
};

}  // namespace pmud
