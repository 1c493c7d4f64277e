#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/frame_steps.h"

namespace pmud {
namespace {

using StepKind = FrameStep::Kind;
using Steps = std::vector<FrameStep>;

constexpr int64_t kSlotBytes = 8;

std::optional<uint32_t> WholeRegisterOf(const ZydisDecodedOperand& operand) {
  return operand.size == 64 ? GeneralRegisterOf(operand) : std::nullopt;
}

FrameStep MoveStackPointer(int64_t bytes) { return {StepKind::kSet, x86::kRsp, x86::kRsp, bytes}; }

// Returns nothing unless the operand's address is a register plus a constant.
std::optional<FrameStep> StepWithAddress(StepKind kind, uint32_t reg,
                                         const ZydisDecodedOperand& operand) {
  if (!IsMemory(operand) || operand.mem.index != ZYDIS_REGISTER_NONE) return std::nullopt;
  const std::optional<uint32_t> base = NumberOf(operand.mem.base);
  if (!base) return std::nullopt;
  return FrameStep{kind, reg, *base, operand.mem.disp.value};
}

// For mov, lea, and the addition of a constant.
std::optional<FrameStep> SingleStepOf(const X86Instruction& in) {
  const ZydisDecodedOperand& source = in.operands[1];
  const std::optional<uint32_t> to = WholeRegisterOf(in.operands[0]);
  const std::optional<uint32_t> from = WholeRegisterOf(source);
  if (in.Is(ZYDIS_MNEMONIC_MOV)) {
    if (to && from) return FrameStep{StepKind::kSet, *to, *from};
    if (to) return StepWithAddress(StepKind::kLoad, *to, source);
    if (from) return StepWithAddress(StepKind::kStore, *from, in.operands[0]);
  }
  if (!to) return std::nullopt;
  if (in.Is(ZYDIS_MNEMONIC_LEA)) return StepWithAddress(StepKind::kSet, *to, source);
  if (!IsImmediate(source)) return std::nullopt;
  if (in.Is(ZYDIS_MNEMONIC_ADD)) return FrameStep{StepKind::kSet, *to, *to, source.imm.value.s};
  if (in.Is(ZYDIS_MNEMONIC_SUB)) return FrameStep{StepKind::kSet, *to, *to, -source.imm.value.s};
  return std::nullopt;
}

// For the instructions that move the stack pointer without naming it.
std::optional<Steps> StackStepsOf(const X86Instruction& in) {
  if (in.info.operand_width != 64) return std::nullopt;
  const std::optional<uint32_t> reg =
      in.info.operand_count_visible == 1 ? WholeRegisterOf(in.operands[0]) : std::nullopt;
  if (in.Is(ZYDIS_MNEMONIC_PUSH) || in.Is(ZYDIS_MNEMONIC_PUSHFQ)) {
    if (!reg) return Steps{MoveStackPointer(-kSlotBytes)};
    return Steps{MoveStackPointer(-kSlotBytes), {StepKind::kStore, *reg, x86::kRsp}};
  }
  if (in.Is(ZYDIS_MNEMONIC_POP) || in.Is(ZYDIS_MNEMONIC_POPFQ)) {
    if (!reg) return Steps{MoveStackPointer(kSlotBytes)};
    return Steps{{StepKind::kLoad, *reg, x86::kRsp}, MoveStackPointer(kSlotBytes)};
  }
  if (!in.Is(ZYDIS_MNEMONIC_LEAVE)) return std::nullopt;
  return Steps{{StepKind::kSet, x86::kRsp, x86::kRbp},
               {StepKind::kLoad, x86::kRbp, x86::kRsp},
               MoveStackPointer(kSlotBytes)};
}

}  // namespace

std::vector<FrameStep> FrameStepsOf(std::string_view code) {
  const std::optional<X86Instruction> in = DecodeX86(code);
  if (!in || in->Is(ZYDIS_MNEMONIC_CALL)) return {};
  // A ret with an operand pops its arguments too, and so counts as changing the stack pointer.
  if (in->Is(ZYDIS_MNEMONIC_RET) && in->info.operand_count_visible == 0) return {};
  if (std::optional<Steps> steps = StackStepsOf(*in)) return *std::move(steps);
  if (const std::optional<FrameStep> step = SingleStepOf(*in)) return {*step};

  Steps steps;
  for (const ZydisDecodedOperand& operand : in->all_operands()) {
    const std::optional<uint32_t> reg = GeneralRegisterOf(operand);
    if (reg && IsWritten(operand)) steps.push_back({StepKind::kOverwrite, *reg});
  }
  return steps;
}

}  // namespace pmud
