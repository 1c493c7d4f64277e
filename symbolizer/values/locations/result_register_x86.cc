#include <array>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/values/locations/result_register.h"

namespace pmud {
namespace {

constexpr uint32_t kRax = 0;

bool HoldsResult(ZydisRegister reg, ResultKind kind) {
  if (kind == ResultKind::kInteger) return NumberOf(reg) == kRax;
  return IsOneOf(reg, {ZYDIS_REGISTER_XMM0, ZYDIS_REGISTER_YMM0, ZYDIS_REGISTER_ZMM0});
}

bool MayWriteResult(std::string_view code, ResultKind kind) {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(), &instruction,
                                         operands.data())) != 0)
    return true;
  if (IsOneOf(instruction.meta.category, {ZYDIS_CATEGORY_SYSCALL, ZYDIS_CATEGORY_INTERRUPT}))
    return true;
  return std::ranges::any_of(operands, [kind](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && HoldsResult(operand.reg.value, kind) &&
           (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  });
}

}  // namespace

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
