// Finds where the code that the targets run is not the file's.
//
// Sites are chosen by reading the file, and the kernel runs a probed instruction from the file too.
// That goes wrong in two ways. A process that has moved its code to other memory, or has made it
// writable, has no hits. And one that has changed its code, as a hooking library does, would run
// half of the old instruction and half of the new.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/os/process.h"
#include "daemon/access/rights.h"
#include "daemon/files/code_file.h"

namespace pmud {

class RunningCode {
 public:
  // Reads from /proc, so it belongs on a worker. A process that cannot be read is passed over.
  RunningCode(const CodeFile& file, const std::vector<pid_t>& pids, const Rights& rights);

  // A process that has changed a byte from `first` to `last`, as offsets in the file.
  std::optional<pid_t> WhoChanged(uint64_t first, uint64_t last) const;

  // The processes in which a probe at this offset would not fire. Each has the reason, which
  // completes "process 7 ".
  std::map<pid_t, std::string_view> OutOfReach(uint64_t offset) const;

 private:
  void AddProcess(const CodeFile& file, pid_t pid, const Rights& rights);
  void CompareWithFile(const CodeFile& file, pid_t pid, const Mapping& code, const Rights& rights);

  std::map<uint64_t, pid_t> changed_bytes_;
  // Only of processes that have some of the code out of reach.
  struct Process {
    std::vector<Mapping> code;
    bool has_copy = false;
  };
  std::map<pid_t, Process> processes_;
};

}  // namespace pmud
