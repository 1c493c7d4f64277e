// Keeps uprobes out of code that the patch engine has displaced, whichever pmud did that.
//
// The kernel would write its breakpoint over the jump, and go on in the middle of it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

#include "common/os/process.h"
#include "common/result.h"

namespace pmud {

using OffsetsByFile = std::map<int, std::vector<uint64_t>>;

// The instructions that patches have displaced in a process.
class DisplacedCode {
 public:
  DisplacedCode() = default;
  DisplacedCode(pid_t pid, const std::vector<Mapping>& mappings);

  bool empty() const { return windows_.empty(); }
  bool Contains(uint64_t address) const;

 private:
  struct Window {
    uint64_t start = 0;
    uint64_t end = 0;
  };
  std::vector<Window> windows_;
};

// Fails if one of the processes has a patch at one of the offsets.
Result<> CheckNothingIsPatched(const std::vector<pid_t>& pids, const OffsetsByFile& sites);

}  // namespace pmud
