// The encodings of arm64 instructions, for the files that read arm64 code.
//
// Instructions are told apart by their bits, because Debian's Capstone knows neither pointer
// authentication nor atomics. Capstone only turns them into text. The names of encodings and fields
// are those of the Arm Architecture Reference Manual.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/bytes.h"

namespace pmud {

inline constexpr uint64_t kInstructionBytes = 4;

// The caller passes the address for a large result in this register, beside the arguments.
inline constexpr uint32_t kIndirectResultRegister = 8;
inline constexpr uint32_t kLinkRegister = 30;
// In a register field this is sp or the zero register, depending on the instruction.
inline constexpr uint32_t kSpOrZero = 31;

// An instruction has an encoding if its bits under `mask` are `value`.
struct Encoding {
  uint32_t mask;
  uint32_t value;
};

namespace arm64 {

// The main groups.
inline constexpr Encoding kDataProcessingImmediate{0x1c000000, 0x10000000};
inline constexpr Encoding kDataProcessingRegister{0x0e000000, 0x0a000000};
inline constexpr Encoding kLoadOrStore{0x0a000000, 0x08000000};
inline constexpr Encoding kExceptionOrSystem{0xfe000000, 0xd4000000};

// Arithmetic. The add and sub encodings are of the forms that leave the flags alone.
inline constexpr Encoding kAdrOrAdrp{0x1f000000, 0x10000000};
inline constexpr Encoding kAddOrSubImmediate{0x3f000000, 0x11000000};
inline constexpr Encoding kAddOrSubImmediate64{0xbf800000, 0x91000000};
inline constexpr Encoding kAddOrSubExtendedRegister{0x3fe00000, 0x0b200000};
inline constexpr Encoding kAddRegister64{0xff000000, 0x8b000000};
inline constexpr Encoding kLogicalImmediate{0x1f800000, 0x12000000};
inline constexpr Encoding kAndLowBits32{0xffff0000, 0x12000000};
inline constexpr Encoding kMoveRegister{0x7fe0ffe0, 0x2a0003e0};
inline constexpr Encoding kConvertFloatAndInteger{0x5f20fc00, 0x1e200000};
inline constexpr Encoding kCompareWithX16{0xff1f001f, 0xeb10001f};
inline constexpr Encoding kAdrToLink{0x9f00001f, 0x1000001e};
inline constexpr Encoding kAdrpToX16{0x9f00001f, 0x90000010};

// Branches.
inline constexpr Encoding kBranchOrCall{0x7c000000, 0x14000000};       // b, bl
inline constexpr Encoding kCall{0xfc000000, 0x94000000};               // bl
inline constexpr Encoding kBranchOnFlags{0xff000000, 0x54000000};      // b.cond, bc.cond
inline constexpr Encoding kConsistentBranch{0xff000010, 0x54000010};   // bc.cond
inline constexpr Encoding kCompareAndBranch{0x7e000000, 0x34000000};   // cbz, cbnz
inline constexpr Encoding kTestBitAndBranch{0x7e000000, 0x36000000};   // tbz, tbnz
inline constexpr Encoding kBranchToRegister{0xfe000000, 0xd6000000};   // br, blr, ret
inline constexpr Encoding kReturnThroughLink{0xffffffff, 0xd65f03c0};  // ret x30

// Loads and stores.
inline constexpr Encoding kLoadLiteral{0x3b000000, 0x18000000};
inline constexpr Encoding kLoadOrStoreExclusive{0x3f800000, 0x08000000};
inline constexpr Encoding kLoadOrStorePair{0x3a000000, 0x28000000};
inline constexpr Encoding kLoadOrStoreUnsignedOffset{0x3b000000, 0x39000000};
inline constexpr Encoding kLoadOrStoreSignedOffset{0x3b200000, 0x38000000};
inline constexpr Encoding kLoadUnsignedOffset64{0xffc00000, 0xf9400000};  // ldr xN, [xM, #n]
inline constexpr Encoding kLoadX17FromX16{0xffc003ff, 0xf9400211};        // ldr x17, [x16, #n]
inline constexpr Encoding kPopPair{0xffc003e0, 0xa8c003e0};               // ldp xN, xM, [sp], #n
inline constexpr Encoding kPopOne{0xffe00fe0, 0xf84007e0};                // ldr xN, [sp], #n
inline constexpr Encoding kMemoryCopyOrSet{0x3b200c00, 0x19000400};       // cpy*, set*

// Exceptions and system instructions.
inline constexpr Encoding kUndefined{0xffff0000, 0x00000000};       // udf
inline constexpr Encoding kRaiseException{0xff000000, 0xd4000000};  // svc, brk, hlt
inline constexpr Encoding kCallKernel{0xffe00000, 0xd4000000};      // svc, hvc, smc
inline constexpr Encoding kHint{0xfffff01f, 0xd503201f};
inline constexpr Encoding kNop{0xffffffff, 0xd503201f};
inline constexpr Encoding kBti{0xffffff3f, 0xd503241f};
inline constexpr Encoding kReadSystemRegister{0xfff00000, 0xd5300000};  // mrs
inline constexpr Encoding kReadThreadPointer{0xffffffe0, 0xd53bd040};   // mrs xN, tpidr_el0

}  // namespace arm64

// One instruction.
struct Word {
  uint32_t bits;

  // Returns nothing if `code` ends too soon.
  static std::optional<Word> At(std::string_view code, uint64_t offset = 0) {
    if (offset >= code.size() || code.size() - offset < kInstructionBytes) return std::nullopt;
    return Word{Load<uint32_t>(&code[offset])};
  }

  bool Is(Encoding encoding) const { return (bits & encoding.mask) == encoding.value; }
  bool Bit(int bit) const { return Field(bit, 1) != 0; }
  uint32_t Field(int low, int width) const { return (bits >> low) & ((1U << width) - 1); }
  int64_t SignedField(int low, int width) const {
    return static_cast<int32_t>(bits << (32 - low - width)) >> (32 - width);
  }

  // The registers. rd is the result, or the one that is loaded, stored or tested. rn is the first
  // operand or the base of an address, and rm is the second operand. rt2 is the second of a pair.
  uint32_t rd() const { return Field(0, 5); }
  uint32_t rn() const { return Field(5, 5); }
  uint32_t rm() const { return Field(16, 5); }
  uint32_t rt2() const { return Field(10, 5); }

  // The immediate fields, by their width.
  uint32_t imm12() const { return Field(10, 12); }
  int64_t imm7() const { return SignedField(15, 7); }
  int64_t imm9() const { return SignedField(12, 9); }
  int64_t imm14() const { return SignedField(5, 14); }
  int64_t imm19() const { return SignedField(5, 19); }
  int64_t imm26() const { return SignedField(0, 26); }

  // Of arithmetic, and of cbz: it works on x registers rather than w registers.
  bool is_64_bit() const { return Bit(31); }
  // Of a load or a store: its data is in a vector register.
  bool moves_vector() const { return Bit(26); }

  // It computes an integer into rd.
  bool is_data_processing() const {
    return Is(arm64::kDataProcessingImmediate) || Is(arm64::kDataProcessingRegister);
  }

  // Of such an instruction: an rd of 31 means sp, rather than that the result is dropped.
  bool may_write_sp() const {
    constexpr uint32_t kAndThatSetsFlags = 3;
    if (Is(arm64::kLogicalImmediate)) return Field(29, 2) != kAndThatSetsFlags;
    return Is(arm64::kAddOrSubImmediate) || Is(arm64::kAddOrSubExtendedRegister);
  }

  // For a 64-bit add or sub of a constant: what it adds to rn to get rd. Either may be sp.
  std::optional<int64_t> Addend() const {
    if (!Is(arm64::kAddOrSubImmediate64)) return std::nullopt;
    const bool is_shifted = Bit(22);
    const bool subtracts = Bit(30);
    const int64_t amount = int64_t{imm12()} << (is_shifted ? 12 : 0);
    return subtracts ? -amount : amount;
  }
};

}  // namespace pmud
