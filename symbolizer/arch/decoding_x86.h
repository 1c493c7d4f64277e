// Helpers around the Zydis decoder, for the files that read x86 code.
#pragma once

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace pmud {

namespace x86 {
// In the order of their DWARF numbers.
// clang-format off
enum Register : uint32_t {
  kRax, kRdx, kRcx, kRbx, kRsi, kRdi, kRbp, kRsp, kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15, kRip
};
// clang-format on
inline constexpr size_t kGeneralRegisters = 16;
}  // namespace x86

inline const ZydisDecoder& Decoder() {
  static const ZydisDecoder decoder = [] {
    ZydisDecoder made;
    ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return made;
  }();
  return decoder;
}

template <typename T>
bool IsOneOf(T value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

struct X86Instruction {
  ZydisDecodedInstruction info{};
  // The destination comes first. Those that the instruction lacks are of the type UNUSED.
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};

  bool Is(ZydisMnemonic mnemonic) const { return info.mnemonic == mnemonic; }

  // The operands that the assembler writes.
  std::span<const ZydisDecodedOperand> visible_operands() const {
    return {operands.data(), info.operand_count_visible};
  }
  // With the implied ones too, such as the stack pointer of a push.
  std::span<const ZydisDecodedOperand> all_operands() const {
    return {operands.data(), info.operand_count};
  }
};

// Returns nothing unless `code` begins with a valid instruction.
inline std::optional<X86Instruction> DecodeX86(std::string_view code) {
  std::optional<X86Instruction> decoded(std::in_place);
  const ZyanStatus status = ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(),
                                                   &decoded->info, decoded->operands.data());
  if (ZYAN_FAILED(status) != 0) decoded.reset();
  return decoded;
}

inline bool IsRegister(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER;
}

inline bool IsMemory(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY;
}

inline bool IsImmediate(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

inline bool IsWritten(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

// The DWARF number of the general register that `reg` is a part of: that of rax for al.
inline std::optional<uint32_t> NumberOf(ZydisRegister reg) {
  using enum x86::Register;
  constexpr auto kInZydisOrder =
      std::to_array<uint32_t>({kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi, kR8, kR9, kR10, kR11,
                               kR12, kR13, kR14, kR15});
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return kInZydisOrder[whole - ZYDIS_REGISTER_RAX];
}

// The DWARF number of an operand that is a general register, or a part of one.
inline std::optional<uint32_t> GeneralRegisterOf(const ZydisDecodedOperand& operand) {
  if (!IsRegister(operand)) return std::nullopt;
  return NumberOf(operand.reg.value);
}

inline bool IsHighByte(ZydisRegister reg) {
  return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

}  // namespace pmud
