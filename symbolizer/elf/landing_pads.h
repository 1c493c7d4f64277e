// Says which functions have landing pads: catch blocks and cleanups, at which an exception resumes.
//
// No branch leads to a landing pad, so the search for exits must take in code that nothing seems to
// reach. In a function without landing pads, such bytes are dead code or data, and get no probe.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

class LandingPads {
 public:
  explicit LandingPads(const ElfFile& file);

  // True if the function's entry in .eh_frame refers to a table of landing pads, or if the file
  // does not let that be known.
  bool MayBeIn(Extent function) const;

  // Returns the address of every landing pad in the file, or nothing if some cannot be read.
  std::optional<std::vector<Address>> ReadAll() const;

 private:
  const ElfFile& file_;
  // The address of each function's table, by the function's start. It is unset if it is unreadable.
  std::map<Address, std::optional<Address>> tables_;
  bool is_complete_ = true;
};

}  // namespace pmud
