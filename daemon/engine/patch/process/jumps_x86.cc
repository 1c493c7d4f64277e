#include "common/bytes.h"
#include "daemon/engine/patch/process/jumps.h"

namespace pmud {

constexpr std::string_view kBreakpoint = "\xcc";

void MoveDestinationOfJump(char* jump, uint64_t amount) { MoveFileReference(&jump[1], amount); }

void MoveFileReference(char* place, uint64_t amount) {
  const auto sum = static_cast<uint32_t>(Load<uint32_t>(place) + amount);
  std::memcpy(place, &sum, sizeof sum);
}

}  // namespace pmud
