#include "daemon/stacks/stack_copy.h"

#include <algorithm>

#include "common/bytes.h"

namespace pmud {
namespace {

// A thread that runs many fibers could otherwise leave a copy of each one's stack here.
constexpr size_t kMaxKeptChunks = 8192;

}  // namespace

void StackCopy::AddChunk(const pmud_chunk& chunk) {
  if (chunk.time_ns != time_ns_ && chunks_.size() > kMaxKeptChunks) {
    std::erase_if(chunks_, [this](const auto& kept) { return kept.second.time_ns != time_ns_; });
  }
  time_ns_ = chunk.time_ns;
  if (chunk.type == PMUD_RECORD_CHUNK) {
    chunks_[chunk.address] = chunk;
  } else if (const auto kept = chunks_.find(chunk.address);
             kept != chunks_.end() && kept->second.hash == chunk.hash) {
    kept->second.time_ns = chunk.time_ns;
  }
}

void StackCopy::SetHit(uint64_t time_ns, const __u64* registers) {
  time_ns_ = time_ns;
  std::copy_n(registers, registers_.size(), registers_.begin());
}

std::optional<uint64_t> StackCopy::LoadWord(uint64_t address) const {
  const uint64_t inside = address % PMUD_CHUNK_BYTES;
  const auto kept = chunks_.find(address - inside);
  if (kept == chunks_.end() || kept->second.time_ns != time_ns_ ||
      inside + sizeof(uint64_t) > PMUD_CHUNK_BYTES) {
    return std::nullopt;
  }
  return Load<uint64_t>(reinterpret_cast<const char*>(kept->second.words) + inside);
}

}  // namespace pmud
