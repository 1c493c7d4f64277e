// The code that the kernel knows by its address, because it is a restartable sequence (rseq).
//
// A copy of such an instruction would not be aborted when its thread is preempted.
#pragma once

#include <vector>

#include "symbolizer/elf/relocations.h"

namespace pmud {

class RestartableSequences {
 public:
  // It finds those that are in the customary section, __rseq_cs.
  RestartableSequences(const ElfFile& file, Relocations& relocations);

  // Whether the code overlaps a sequence, or the signature before the place where one aborts to.
  bool Overlap(Extent code) const;

 private:
  // They are sorted, and so are their ends.
  std::vector<Extent> extents_;
};

}  // namespace pmud
