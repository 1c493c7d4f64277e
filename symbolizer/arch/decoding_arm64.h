// What the files that read arm64 code share. Instructions are told apart by their bits, since
// Debian's Capstone knows neither pointer authentication nor atomics. It only spells them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/bytes.h"

namespace pmud {

inline constexpr uint64_t kInstructionBytes = 4;
// In a register field this is sp or the zero register, depending on the instruction.
inline constexpr uint32_t kSpOrZero = 31;

struct Word {
  uint32_t bits;

  static std::optional<Word> At(std::string_view code, uint64_t offset = 0) {
    if (offset >= code.size() || code.size() - offset < kInstructionBytes) return std::nullopt;
    return Word{Load<uint32_t>(&code[offset])};
  }

  bool Is(uint32_t mask, uint32_t value) const { return (bits & mask) == value; }
  bool Has(int bit) const { return Field(bit, 1) != 0; }
  uint32_t Field(int low, int width) const { return bits >> low & ((1U << width) - 1); }
  int64_t Signed(int low, int width) const {
    return static_cast<int32_t>(bits << (32 - low - width)) >> (32 - width);
  }

  uint32_t rd() const { return Field(0, 5); }
  uint32_t rn() const { return Field(5, 5); }
  uint32_t rm() const { return Field(16, 5); }

  bool computes_with_number() const { return Is(0x1c000000, 0x10000000); }
  bool computes_with_registers() const { return Is(0x0e000000, 0x0a000000); }
  bool computes_with_vectors() const { return Is(0x0e000000, 0x0e000000); }
  bool uses_memory() const { return Is(0x0a000000, 0x08000000); }
  bool is_hint() const { return Is(0xfffff01f, 0xd503201f); }

  // What a 64-bit add or sub of a number adds to rn, to get rd. Either may be sp.
  std::optional<int64_t> Addend() const {
    if (!Is(0xbf800000, 0x91000000)) return std::nullopt;
    const int64_t amount = int64_t{Field(10, 12)} << (Has(22) ? 12 : 0);
    return Has(30) ? -amount : amount;
  }

  // Whether rd, of one that computes, may be sp rather than nothing.
  bool may_write_sp() const {
    const bool is_logical = Is(0x1f800000, 0x12000000) && Field(29, 2) != 3;
    return is_logical || Is(0x3f000000, 0x11000000) || Is(0x3fe00000, 0x0b200000);
  }
};

}  // namespace pmud
