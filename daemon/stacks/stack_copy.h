// A thread's registers and stack as of its latest hit that copied them.
//
// The kernel sends only the chunks that have changed, so this keeps those of earlier hits. A chunk
// counts only once the current hit has named it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "abi/records.h"

namespace pmud {

class StackCopy {
 public:
  using Registers = std::array<uint64_t, PMUD_REGISTERS>;

  // For one of the type PMUD_RECORD_SAME_CHUNK, the words are not read.
  void AddChunk(const pmud_chunk& chunk);
  // The hit itself comes after its chunks.
  void SetHit(uint64_t time_ns, const __u64* registers);

  uint64_t time_ns() const { return time_ns_; }
  const Registers& registers() const { return registers_; }
  std::optional<uint64_t> LoadWord(uint64_t address) const;

 private:
  uint64_t time_ns_ = 0;
  Registers registers_{};
  std::unordered_map<uint64_t, pmud_chunk> chunks_;  // by address
};

}  // namespace pmud
