// Tells the calls that never return, such as those of abort. What follows such a call is not the
// rest of its caller, but another block or another function, with a frame of its own.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/got_entries.h"

namespace pmud {

// Whether the next instruction may run after this one, if a call returns.
inline bool MayGoOn(const Instruction& instruction) {
  using enum Instruction::Flow;
  const bool is_conditional =
      instruction.flow == kJump && instruction.taken_when != Instruction::kAlways;
  return instruction.flow == kNext || instruction.flow == kCall || is_conditional;
}

class CallEndings {
 public:
  explicit CallEndings(const ElfFile& file) : file_(file), got_(ReadGotEntries(file)) {}

  // It is true whenever that cannot be ruled out, as for a call through a pointer.
  bool MayReturn(const Instruction& call) { return MayReturn(call, /*depth=*/0); }

  // The jumps and calls anywhere in the file that may lead to the address, but for short ones.
  std::span<const PossibleBranch> FarBranchesTo(Address address);

 private:
  bool MayReturn(const Instruction& call, int depth);
  bool ReachesReturn(Address entry, int depth);
  bool MayImportReturn(Address got_entry) const;

  const ElfFile& file_;
  const std::map<Address, GotEntry> got_;
  std::map<Address, bool> may_return_;                       // By the callee's entry.
  std::optional<std::vector<PossibleBranch>> far_branches_;  // Sorted.
};

}  // namespace pmud
