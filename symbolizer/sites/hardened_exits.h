// Recognizes returns and indirect jumps that have been hardened against speculative execution.
//
// Such defences, of which retpolines are the best known, replace `ret` and `jmp *reg` with a few
// instructions that do the same. Taken at face value, those are a call that never comes back, and
// the function would seem to have no exit. One file for each processor implements this.
#pragma once

#include <cstdint>
#include <optional>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

struct HardenedExit {
  enum class Kind {
    kReturn,
    kJump,
    // It begins as a retpoline does, and goes on in a way that pmud does not know.
    kUnknown,
  };
  Kind kind = Kind::kReturn;
  uint32_t destination_register = 0;  // Of a jump.
};

// What the code from `address` does, if it is such a sequence. At its first instruction the stack
// is as it would be at the plain return or jump.
std::optional<HardenedExit> HardenedExitAt(const ElfFile& file, Address address);

}  // namespace pmud
