#include "daemon/stacks/stack_copy.h"

#include <algorithm>

#include "common/bytes.h"

namespace pmud {
namespace {

// A thread that runs many fibers could otherwise leave a copy of each one's stack here.
constexpr size_t kMaxKeptChunks = 8192;

}  // namespace

// At the first chunk of a new hit, a copy that has grown too large keeps only the last hit's.
void StackCopy::AdvanceTo(uint64_t time_ns) {
  const bool is_new_hit = time_ns != time_ns_;
  if (is_new_hit && chunks_.size() > kMaxKeptChunks) {
    std::erase_if(chunks_, [this](const auto& kept) { return kept.second.time_ns != time_ns_; });
  }
  time_ns_ = time_ns;
}

void StackCopy::AddChunk(const ChunkId& id, std::span<const __u64, kWordsPerChunk> words) {
  AdvanceTo(id.time_ns);
  Chunk& chunk = chunks_[id.address];
  chunk.time_ns = id.time_ns;
  chunk.hash = id.hash;
  std::ranges::copy(words, chunk.words.begin());
}

void StackCopy::ReuseChunk(const ChunkId& id) {
  AdvanceTo(id.time_ns);
  const auto kept = chunks_.find(id.address);
  if (kept != chunks_.end() && kept->second.hash == id.hash) kept->second.time_ns = id.time_ns;
}

void StackCopy::SetHit(uint64_t time_ns, const __u64* registers) {
  time_ns_ = time_ns;
  std::copy_n(registers, registers_.size(), registers_.begin());
}

std::optional<uint64_t> StackCopy::LoadWord(uint64_t address) const {
  const uint64_t offset = address % PMUD_CHUNK_BYTES;
  if (offset + sizeof(uint64_t) > PMUD_CHUNK_BYTES) return std::nullopt;
  const auto kept = chunks_.find(address - offset);
  if (kept == chunks_.end() || kept->second.time_ns != time_ns_) return std::nullopt;
  return Load<uint64_t>(reinterpret_cast<const char*>(kept->second.words.data()) + offset);
}

}  // namespace pmud
