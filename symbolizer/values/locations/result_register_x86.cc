#include <array>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/values/locations/result_register.h"

namespace pmud {
namespace {

bool HoldsResult(ZydisRegister reg, ResultKind kind) {
  if (kind == ResultKind::kInteger) return NumberOf(reg) == x86::kRax;
  if (kind == ResultKind::kSecondInteger) return NumberOf(reg) == x86::kRdx;
  return IsOneOf(reg, {ZYDIS_REGISTER_XMM0, ZYDIS_REGISTER_YMM0, ZYDIS_REGISTER_ZMM0});
}

bool MayWriteResult(std::string_view code, ResultKind kind) {
  const std::optional<X86Instruction> in = DecodeX86(code);
  if (!in || IsOneOf(in->info.meta.category, {ZYDIS_CATEGORY_SYSCALL, ZYDIS_CATEGORY_INTERRUPT}))
    return true;
  return std::ranges::any_of(in->all_operands(), [kind](const ZydisDecodedOperand& operand) {
    return IsRegister(operand) && HoldsResult(operand.reg.value, kind) && IsWritten(operand);
  });
}

bool Names(const X86Instruction& in, ResultKind kind) {
  return std::ranges::any_of(in.all_operands(), [kind](const ZydisDecodedOperand& operand) {
    if (IsRegister(operand)) return HoldsResult(operand.reg.value, kind);
    return IsMemory(operand) &&
           (HoldsResult(operand.mem.base, kind) || HoldsResult(operand.mem.index, kind));
  });
}

bool HasAsDestination(const X86Instruction& in, ResultKind kind) {
  const ZydisDecodedOperand& first = in.operands[0];
  return IsRegister(first) && HoldsResult(first.reg.value, kind) && IsWritten(first);
}

// A pop may only free the stack, and others may be there for the sake of another register.
bool OnlyComputes(const X86Instruction& in, ResultKind kind) {
  const auto is_other_result = [](const auto& own) {
    return IsWritten(own) && GeneralRegisterOf(own);
  };
  return HasAsDestination(in, kind) &&
         std::ranges::none_of(in.all_operands().subspan(1), is_other_result);
}

bool ReadsFlags(const X86Instruction& in) {
  return in.info.cpu_flags != nullptr && in.info.cpu_flags->tested != 0;
}

}  // namespace

const std::array<uint32_t, 2> kIntegerResultRegisters{x86::kRax, x86::kRdx};
const uint32_t kResultAddressRegister = x86::kRdi;

// That register is the first argument's too, so using it proves nothing.
bool ReadsResultAddress(std::string_view /*code*/) { return false; }

bool SetsResult(std::string_view code, ResultKind kind) {
  bool is_set = false;
  bool has_set_flags = false;
  while (const std::optional<X86Instruction> in = DecodeX86(code)) {
    if (in->Is(ZYDIS_MNEMONIC_RET) && is_set) return true;
    if (Names(*in, kind)) {
      is_set = OnlyComputes(*in, kind);
      has_set_flags = in->info.cpu_flags != nullptr && in->info.cpu_flags->modified != 0;
    } else if (in->info.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
               (has_set_flags && ReadsFlags(*in))) {
      is_set = false;
    }
    code.remove_prefix(in->info.length);
  }
  return false;
}

bool UsesResult(std::string_view code, ResultKind kind) {
  constexpr int kMaxInstructions = 32;
  for (int i = 0; i < kMaxInstructions; ++i) {
    const std::optional<X86Instruction> in = DecodeX86(code);
    if (!in || IsOneOf(in->info.meta.category,
                       {ZYDIS_CATEGORY_CALL, ZYDIS_CATEGORY_RET, ZYDIS_CATEGORY_UNCOND_BR})) {
      return false;
    }
    if (Names(*in, kind) && !in->Is(ZYDIS_MNEMONIC_NOP)) {
      // A push may only align the stack, and these are how a register is cleared.
      if (IsOneOf(in->info.mnemonic, {ZYDIS_MNEMONIC_PUSH, ZYDIS_MNEMONIC_XOR, ZYDIS_MNEMONIC_SBB}))
        return false;
      const bool is_changed =
          kind != ResultKind::kFloat && (in->operands[0].actions & ZYDIS_OPERAND_ACTION_READ) != 0;
      const bool is_base = IsMemory(in->operands[1]) && HoldsResult(in->operands[1].mem.base, kind);
      return is_changed || is_base ||
             (!HasAsDestination(*in, kind) && in->info.operand_count_visible > 0);
    }
    code.remove_prefix(in->info.length);
  }
  return false;
}

bool NeverSetsResult(std::string_view code, uint64_t address, ResultKind kind) {
  using Flow = Instruction::Flow;
  bool returns = false;
  for (uint64_t at = address; at - address < code.size();) {
    const std::string_view rest = code.substr(at - address);
    const std::optional<Instruction> instruction = DecodeFlow(rest, at);
    if (!instruction || MayWriteResult(rest, kind)) return false;
    const bool jumps_out =
        instruction->destination && *instruction->destination - address >= code.size();
    if (jumps_out || IsOneOf(instruction->flow, {Flow::kCall, Flow::kIndirectJump})) return false;
    if (instruction->flow == Flow::kReturn) returns = true;
    at = instruction->end;
  }
  return returns;
}

}  // namespace pmud
