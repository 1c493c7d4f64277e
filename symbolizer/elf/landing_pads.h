// Says which functions an exception can land in.
//
// No branch leads to a catch block, so the search for exits must take code that nothing seems to
// reach. In a function without landing pads, such bytes are dead code or data, and get no probe.
#pragma once

#include <set>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

class LandingPads {
 public:
  explicit LandingPads(const ElfFile& file);

  // By the function's description in .eh_frame, which refers to a table of them if it has any.
  bool MayBeIn(Extent function) const;

 private:
  std::set<Address> functions_;
  bool is_complete_ = true;
};

}  // namespace pmud
