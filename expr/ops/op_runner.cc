#include "expr/ops/op_runner.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "abi/op_arithmetic.h"
#include "expr/ops/abi_op.h"
#include "expr/ops/text_pattern.h"

namespace pmud {

OpRunner::OpRunner(const sym::Program& program)
    : patterns_(program.patterns().begin(), program.patterns().end()) {
  uint32_t last_register = PMUD_REGISTER_TEMPORARY;
  for (const sym::Op& op : program.at_entry()) {
    ops_.push_back({ToAbiOp(op), op.to(), op.left(), op.right()});
    last_register = std::max(last_register, op.to());
  }
  registers_.resize(last_register + 1);
}

inline OpRunner::Register OpRunner::Run(const pmud_op& op, Register left, Register right,
                                        const OpInputs& inputs) const {
  if (pmud_is_logical_op(&op)) {
    if (pmud_side_decides(&op, left.value, left.is_unknown) ||
        pmud_side_decides(&op, right.value, right.is_unknown)) {
      return {pmud_deciding_truth(&op)};
    }
    return {!pmud_deciding_truth(&op), left.is_unknown || right.is_unknown};
  }
  if (left.is_unknown || right.is_unknown) return kUnknown;

  const uint64_t right_side = right.value + op.operand;
  if (pmud_is_integer_op(&op)) {
    if (pmud_divides_by_zero(&op, right_side)) return kUnknown;
    return {pmud_compute_integer_op(&op, left.value, right_side)};
  }
  if (pmud_is_float_op(&op)) return {pmud_compute_float_op(&op, left.value, right_side)};
  switch (op.code) {
    case PMUD_CODE_INPUT_NUMBER: {
      const Value number = inputs.Get(op.operand);
      return {number.number, !number.is_known()};
    }
    case PMUD_CODE_INPUT_LENGTH: {
      // The length of a value that was cut is not recorded.
      const Value blob = inputs.Get(op.operand);
      return {blob.blob.size(), blob.state != pb::VALUE_KNOWN};
    }
    case PMUD_CODE_INPUT_NOT_NULL:
      return IsNotNull(inputs.Get(op.operand));
    case PMUD_CODE_INPUT_MATCH: {
      const std::span<const uint32_t> pattern = std::span(patterns_).subspan(op.operand);
      const std::optional<bool> matches = MatchPattern(pattern, inputs.Get(left.value));
      return {matches.value_or(false), !matches.has_value()};
    }
    case PMUD_CODE_INPUT_ELEMENT:
      return ElementOf(op, inputs.Get(left.value), right_side);
    case PMUD_CODE_CHECK:
      return right.value != 0 ? left : kUnknown;
    default:  // The rest need the target's memory.
      return kUnknown;
  }
}

bool OpRunner::Passes(const OpInputs& inputs) {
  for (const auto& [op, to, left, right] : ops_) {
    Register result = Run(op, registers_[left], registers_[right], inputs);
    result.value = pmud_finish_result(&op, result.value);
    if (op.is_required && (result.is_unknown || result.value == 0)) return false;
    registers_[to] = result;
  }
  return true;
}

OpRunner::Register OpRunner::ElementOf(const pmud_op& op, const Value& blob, uint64_t index) {
  if (!blob.is_known()) return kUnknown;
  // A string is recorded without its NUL, which still counts as an element.
  if (op.ends_at_nul && index == blob.blob.size() && blob.state == pb::VALUE_KNOWN) return {0};
  const size_t element_bytes = sizeof(uint64_t) - op.spare_bits / 8;
  if (index >= blob.blob.size() / element_bytes) return kUnknown;
  uint64_t bits = 0;
  std::memcpy(&bits, &blob.blob[index * element_bytes], element_bytes);
  return {bits};
}

// A recording does not have a string's address, but it does say why the string could not be read.
OpRunner::Register OpRunner::IsNotNull(const Value& blob) {
  if (blob.state == pb::VALUE_NULL_POINTER) return {0};
  if (blob.is_known() || blob.state == pb::VALUE_UNREADABLE) return {1};
  return kUnknown;
}

}  // namespace pmud
