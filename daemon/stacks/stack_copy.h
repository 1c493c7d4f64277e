// A thread's registers and stack, as they were at its latest hit that copied them.
//
// A hot probe would fill its buffer if it copied the whole stack at every hit. So an engine sends
// the stack in chunks, and for a chunk that has not changed it sends only a hash. This class keeps
// the chunks of earlier hits for that reason, but uses one only if the current hit has named it:
//
//   copy.AddChunk(changed, words);
//   copy.ReuseChunk(unchanged);
//   copy.SetHit(time_ns, registers);
//   std::optional<uint64_t> word = copy.LoadWord(address);
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>

#include "abi/stacks.h"

namespace pmud {

class StackCopy {
 public:
  static constexpr size_t kWordsPerChunk = PMUD_CHUNK_BYTES / sizeof(__u64);
  using Words = std::array<__u64, kWordsPerChunk>;
  using Registers = std::array<uint64_t, PMUD_REGISTERS>;

  struct ChunkId {
    uint64_t time_ns = 0;  // of the hit that it belongs to
    uint64_t address = 0;
    uint64_t hash = 0;  // of its words
  };

  void AddChunk(const ChunkId& id, std::span<const __u64, kWordsPerChunk> words);
  // The chunk is the same as at an earlier hit. If that version is not here, it stays unknown.
  void ReuseChunk(const ChunkId& id);
  // The hit itself comes after its chunks.
  void SetHit(uint64_t time_ns, const __u64* registers);

  uint64_t time_ns() const { return time_ns_; }
  const Registers& registers() const { return registers_; }
  // Returns nothing if the address was not copied for the current hit.
  std::optional<uint64_t> LoadWord(uint64_t address) const;

 private:
  struct Chunk {
    uint64_t time_ns = 0;  // of the latest hit that named it
    uint64_t hash = 0;
    Words words;
  };

  void AdvanceTo(uint64_t time_ns);

  uint64_t time_ns_ = 0;
  Registers registers_{};
  std::unordered_map<uint64_t, Chunk> chunks_;  // by address
};

}  // namespace pmud
