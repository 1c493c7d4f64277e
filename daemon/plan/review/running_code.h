// Finds where the code that a process runs is not the code in its file.
//
// Sites are chosen by reading the file, and the kernel also takes a probed instruction from the
// file. That goes wrong in two ways. A process that has moved its code to other memory, or has made
// it writable, gets no breakpoints, and so has no hits. A process that has patched its code, as a
// hooking library does, would run half of the old instruction and half of the new.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/os/process.h"
#include "daemon/access/rights.h"
#include "daemon/engine/patch/memory/patched_code.h"
#include "daemon/files/code_file.h"

namespace pmud {

class RunningCode {
 public:
  // Blocks, to read the processes' memory. A process that cannot be read is skipped.
  RunningCode(const CodeFile& file, const std::vector<pid_t>& pids, const Rights& rights);

  // Returns a process that has changed a byte between these two file offsets, both included.
  std::optional<pid_t> WhoChanged(uint64_t first, uint64_t last) const;

  // Returns the processes in which a probe at this offset would not fire. Each comes with the
  // reason, which completes "process 7 ".
  std::map<pid_t, std::string_view> OutOfReach(uint64_t offset) const;

 private:
  struct Process {
    std::vector<Mapping> code;  // Its executable mappings of the file.
    bool has_copy = false;      // It has copied some of the file's code to anonymous memory.
  };

  void AddProcess(const CodeFile& file, pid_t pid, const Rights& rights);
  void CompareWithFile(const CodeFile& file, pid_t pid, const Mapping& code, const Rights& rights);
  void ComparePage(pid_t pid, uint64_t address, uint64_t file_offset, std::string_view running,
                   std::string_view stored);

  // In the process that is being read. The engines deal with those themselves.
  DisplacedCode patched_by_pmud_;
  std::map<uint64_t, pid_t> changed_bytes_;  // By file offset.
  // Has only the processes in which some of the code is out of a probe's reach.
  std::map<pid_t, Process> processes_;
};

}  // namespace pmud
