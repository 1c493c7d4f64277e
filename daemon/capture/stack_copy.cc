#include "daemon/capture/stack_copy.h"

#include <algorithm>

#include "common/bytes.h"

namespace pmud {

std::optional<uint64_t> StackCopy::LoadWord(uint64_t address) const {
  const uint64_t inside = address % PMUD_CHUNK_BYTES;
  const uint64_t start = address - inside;
  const auto chunk = std::partition_point(
      chunks.begin(), chunks.end(), [start](const pmud_chunk& own) { return own.address < start; });
  if (chunk == chunks.end() || chunk->address != start ||
      inside + sizeof(uint64_t) > PMUD_CHUNK_BYTES) {
    return std::nullopt;
  }
  return Load<uint64_t>(&chunk->bytes[inside]);
}

}  // namespace pmud
