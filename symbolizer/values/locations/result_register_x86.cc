#include <array>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/values/locations/result_register.h"

namespace pmud {
namespace {

constexpr uint32_t kRax = 0;

bool MayWriteRax(std::string_view code) {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(), &instruction,
                                         operands.data())) != 0)
    return true;
  if (IsOneOf(instruction.meta.category, {ZYDIS_CATEGORY_SYSCALL, ZYDIS_CATEGORY_INTERRUPT}))
    return true;
  return std::ranges::any_of(operands, [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && NumberOf(operand.reg.value) == kRax &&
           (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  });
}

}  // namespace

bool NeverSetsResult(std::string_view code, uint64_t address) {
  using Flow = Instruction::Flow;
  bool returns = false;
  for (uint64_t at = address; at - address < code.size();) {
    const std::string_view rest = code.substr(at - address);
    const std::optional<Instruction> instruction = DecodeFlow(rest, at);
    if (!instruction || MayWriteRax(rest)) return false;
    const bool jumps_out =
        instruction->destination && *instruction->destination - address >= code.size();
    if (jumps_out || IsOneOf(instruction->flow, {Flow::kCall, Flow::kIndirectJump})) return false;
    if (instruction->flow == Flow::kReturn) returns = true;
    at = instruction->end;
  }
  return returns;
}

}  // namespace pmud
