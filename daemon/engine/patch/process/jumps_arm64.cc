#include "common/bytes.h"
#include "daemon/engine/patch/process/jumps.h"

namespace pmud {

constexpr std::string_view kBreakpoint{"\xa0\x00\x20\xd4", 4};  // brk #5

void MoveDestinationOfJump(char* jump, uint64_t amount) {
  constexpr uint32_t kDistanceBits = (1U << 26) - 1;
  const auto branch = Load<uint32_t>(jump);
  const uint32_t moved = (branch & ~kDistanceBits) | ((branch + amount / 4) & kDistanceBits);
  std::memcpy(jump, &moved, sizeof moved);
}

// It is a `b` or an adrp. The latter counts in 4 KB, and has the lowest two bits of that apart.
void MoveFileReference(char* place, uint64_t amount) {
  constexpr uint32_t kLowBits = 3U << 29;
  constexpr uint32_t kHighBits = 0x7ffffU << 5;
  const auto instruction = Load<uint32_t>(place);
  const bool is_adrp = instruction >> 31 != 0;
  if (!is_adrp) return MoveDestinationOfJump(place, amount);
  const uint64_t pages =
      ((instruction & kHighBits) >> 3 | (instruction & kLowBits) >> 29) + amount / 4096;
  const uint32_t moved =
      (instruction & ~(kLowBits | kHighBits)) | (pages << 29 & kLowBits) | (pages << 3 & kHighBits);
  std::memcpy(place, &moved, sizeof moved);
}

}  // namespace pmud
