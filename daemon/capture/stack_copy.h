// A thread's registers, and the pieces of its stack that a hit copied.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "bpf/shared.h"

namespace pmud {

struct StackCopy {
  std::array<uint64_t, PMUD_REGISTERS> registers{};
  std::vector<pmud_chunk> chunks;  // by address

  std::optional<uint64_t> LoadWord(uint64_t address) const;
};

}  // namespace pmud
