#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/effects.h"

namespace pmud {
namespace {

using Access = Effects::Access;

constexpr int64_t kPushedBytes = 8;

// Every x86-64 processor has these, and none of them raises an exception of its own, as division
// and floating-point arithmetic can.
bool CannotTrap(const X86Instruction& in) {
  const bool is_everywhere =
      IsOneOf(in.info.meta.isa_ext,
              {ZYDIS_ISA_EXT_BASE, ZYDIS_ISA_EXT_LONGMODE, ZYDIS_ISA_EXT_SSE, ZYDIS_ISA_EXT_SSE2});
  if (!is_everywhere || in.Is(ZYDIS_MNEMONIC_DIV) || in.Is(ZYDIS_MNEMONIC_IDIV)) return false;
  return IsOneOf(in.info.mnemonic,
                 {ZYDIS_MNEMONIC_LEA, ZYDIS_MNEMONIC_CDQ, ZYDIS_MNEMONIC_CDQE, ZYDIS_MNEMONIC_CQO,
                  ZYDIS_MNEMONIC_PUNPCKLDQ, ZYDIS_MNEMONIC_PUNPCKLQDQ}) ||
         IsOneOf(in.info.meta.category,
                 {ZYDIS_CATEGORY_DATAXFER, ZYDIS_CATEGORY_BINARY, ZYDIS_CATEGORY_LOGICAL,
                  ZYDIS_CATEGORY_LOGICAL_FP, ZYDIS_CATEGORY_SHIFT, ZYDIS_CATEGORY_ROTATE,
                  ZYDIS_CATEGORY_CMOV, ZYDIS_CATEGORY_SETCC});
}

bool IsPreservedForCaller(uint32_t reg) {
  using enum x86::Register;
  return IsOneOf<uint32_t>(reg, {kRbx, kRbp, kRsp, kR12, kR13, kR14, kR15});
}

// Most instructions fault on a vector in memory that is not aligned.
bool AllowsAnyAlignment(const X86Instruction& in, const Access& access) {
  return access.bytes <= int64_t{sizeof(uint64_t)} ||
         IsOneOf(in.info.mnemonic,
                 {ZYDIS_MNEMONIC_MOVUPS, ZYDIS_MNEMONIC_MOVUPD, ZYDIS_MNEMONIC_MOVDQU});
}

// Returns nothing if the address depends on a register that may hold anything.
std::optional<Access> AccessOf(const X86Instruction& in, const ZydisDecodedOperand& operand,
                               uint64_t end) {
  const auto& memory = operand.mem;
  if (memory.index != ZYDIS_REGISTER_NONE || memory.segment == ZYDIS_REGISTER_GS)
    return std::nullopt;
  Access access{
      .offset = memory.disp.value, .bytes = operand.size / 8, .writes = IsWritten(operand)};
  bool is_aligned = false;
  if (memory.segment == ZYDIS_REGISTER_FS) {
    if (memory.base != ZYDIS_REGISTER_NONE) return std::nullopt;
    access.base = Access::Base::kThread;
  } else if (memory.base == ZYDIS_REGISTER_RIP) {
    access.base = Access::Base::kFile;
    access.offset += static_cast<int64_t>(end);
    is_aligned = access.bytes > 0 && access.offset % access.bytes == 0;
  } else if (memory.base != ZYDIS_REGISTER_RSP) {
    return std::nullopt;
  }
  if (!is_aligned && !AllowsAnyAlignment(in, access)) return std::nullopt;
  return access;
}

std::optional<uint32_t> LowBitsOfRegister(const ZydisDecodedOperand& operand) {
  if (!IsRegister(operand) || IsHighByte(operand.reg.value)) return std::nullopt;
  return NumberOf(operand.reg.value);
}

std::optional<Effects::Copy> CopyOf(const X86Instruction& in) {
  const ZydisDecodedOperand& source = in.operands[1];
  const std::optional<uint32_t> to = LowBitsOfRegister(in.operands[0]);
  if (!to) return std::nullopt;
  Effects::Copy copy{.to = *to, .from = *to, .bits = in.operands[0].size};

  if (IsOneOf(in.info.mnemonic, {ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                                 ZYDIS_MNEMONIC_MOVSXD})) {
    const std::optional<uint32_t> from = LowBitsOfRegister(source);
    if (!from) return std::nullopt;
    copy.from = *from;
    copy.bits = std::min<uint32_t>(copy.bits, source.size);
  } else if (in.Is(ZYDIS_MNEMONIC_LEA)) {
    const std::optional<uint32_t> from = NumberOf(source.mem.base);
    if (!from || source.mem.index != ZYDIS_REGISTER_NONE) return std::nullopt;
    copy.from = *from;
    copy.plus = source.mem.disp.value;
    copy.bits = std::min<uint32_t>(copy.bits, in.info.address_width);
  } else if (in.Is(ZYDIS_MNEMONIC_ADD) && IsImmediate(source)) {
    copy.plus = source.imm.value.s;
  } else if (in.Is(ZYDIS_MNEMONIC_SUB) && IsImmediate(source)) {
    copy.plus = -source.imm.value.s;
  } else {
    return std::nullopt;
  }
  return copy;
}

// Returns false if the operand keeps the instruction from being simple.
bool AddOperand(const X86Instruction& in, const ZydisDecodedOperand& operand, Effects& effects) {
  // The memory operand of lea only generates an address.
  if (IsMemory(operand) && operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN) {
    const std::optional<Access> access = AccessOf(in, operand, effects.end);
    if (access) effects.accesses.push_back(*access);
    return access.has_value();
  }
  if (!IsRegister(operand)) return true;
  const std::optional<uint32_t> reg = NumberOf(operand.reg.value);
  if (!reg) {
    return IsOneOf(ZydisRegisterGetClass(operand.reg.value),
                   {ZYDIS_REGCLASS_XMM, ZYDIS_REGCLASS_FLAGS});
  }
  if (!IsWritten(operand)) return true;
  effects.changed.push_back(*reg);
  return !IsPreservedForCaller(*reg);
}

}  // namespace

std::optional<Effects> EffectsOf(std::string_view code, uint64_t address) {
  const std::optional<X86Instruction> in = DecodeX86(code);
  if (!in) return std::nullopt;
  Effects effects{.end = address + in->info.length};
  if (in->Is(ZYDIS_MNEMONIC_NOP) || in->Is(ZYDIS_MNEMONIC_ENDBR64)) return effects;

  if (in->Is(ZYDIS_MNEMONIC_PUSH)) {
    if (in->info.operand_width != 64 || !AddOperand(*in, in->operands[0], effects))
      return std::nullopt;
    effects.stack_growth = kPushedBytes;
    effects.accesses.push_back({.offset = -kPushedBytes, .bytes = kPushedBytes, .writes = true});
    return effects;
  }

  if (!CannotTrap(*in)) return std::nullopt;
  const std::optional<Effects::Copy> copy = CopyOf(*in);
  if (copy && copy->to == x86::kRsp && copy->from == x86::kRsp && copy->bits == 64) {
    effects.stack_growth = -copy->plus;
    return effects;
  }
  effects.copy = copy;
  for (const ZydisDecodedOperand& operand : in->all_operands()) {
    if (!AddOperand(*in, operand, effects)) return std::nullopt;
  }
  return effects;
}

}  // namespace pmud
