#include "symbolizer/specs/register_history.h"

#include <algorithm>

#include "abi/ops.h"
#include "symbolizer/arch/processor.h"

namespace pmud {
namespace {

constexpr uint32_t kWholeRegisterBits = 64;

}  // namespace

RegisterHistory::RegisterHistory(uint64_t address) : first_address_(address) {
  for (uint32_t reg = 0; reg < kRegisters.count; ++reg)
    registers_.push_back({.original = reg, .bits = kWholeRegisterBits});
}

void RegisterHistory::Run(const Effects& effects) {
  const Content source = effects.copy ? registers_[effects.copy->from] : Content();
  for (const uint32_t reg : effects.changed) registers_[reg].bits = 0;
  if (effects.copy) {
    registers_[effects.copy->to] = {.original = source.original,
                                    .plus = source.plus + effects.copy->plus,
                                    .bits = std::min(source.bits, effects.copy->bits)};
  }
  registers_[kRegisters.sp].plus -= effects.stack_growth;
  registers_[kRegisters.pc].plus = static_cast<int64_t>(effects.end - first_address_);
}

std::optional<uint32_t> RegisterHistory::RewriteSide(uint32_t original, sym::Op& op) const {
  const bool is_of_processor = original < PMUD_REGISTER_ZERO;
  if (!is_of_processor) return original;
  // The low bits of a sum depend only on the low bits of its sides.
  const bool is_narrow_sum = op.code() == PMUD_CODE_ADD && op.bits() != 0;
  const uint32_t needed_bits = is_narrow_sum ? op.bits() : kWholeRegisterBits;
  // These two add up both sides and the operand, so the operand can undo an addition to either.
  const bool adds_operand = op.code() == PMUD_CODE_ADD || op.code() == PMUD_CODE_LOAD;

  for (uint32_t reg = 0; reg < registers_.size(); ++reg) {
    const Content& content = registers_[reg];
    if (content.original != original || content.bits < needed_bits) continue;
    if (content.plus != 0 && !adds_operand) continue;
    op.set_operand(static_cast<int64_t>(static_cast<uint64_t>(op.operand()) - content.plus));
    return reg;
  }
  return std::nullopt;
}

// The ops of a call's end read no register of the processor, only what those of its entry kept.
std::optional<sym::Program> RegisterHistory::Rewrite(sym::Program program) const {
  for (sym::Op& op : *program.mutable_at_entry()) {
    const std::optional<uint32_t> left = RewriteSide(op.left(), op);
    const std::optional<uint32_t> right = RewriteSide(op.right(), op);
    if (!left || !right) return std::nullopt;
    op.set_left(*left);
    op.set_right(*right);
  }
  return program;
}

}  // namespace pmud
