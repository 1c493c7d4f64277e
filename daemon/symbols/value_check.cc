#include "daemon/symbols/value_check.h"

#include <linux/types.h>

#include <algorithm>
#include <vector>

#include "abi/arch.h"
#include "abi/ops.h"
#include "common/limits.h"
#include "trace/contents.h"
#include "trace/model.h"

namespace pmud {
namespace {

// The kernel's reasons for an unknown value go into the trace as they are.
static_assert(int{PMUD_VALUE_OUT_OF_BOUNDS} == pb::VALUE_OUT_OF_BOUNDS &&
              int{PMUD_VALUE_NEGATIVE_LENGTH} == pb::VALUE_NEGATIVE_LENGTH &&
              int{PMUD_VALUE_NO_THREAD_STORAGE} == pb::VALUE_NO_THREAD_STORAGE);

constexpr uint64_t kMaxVectorRegisters = 32;

bool IsValidField(const pb::Field& field) {
  if (!pb::Field::Kind_IsValid(field.kind()) || field.bytes() > sizeof(uint64_t)) return false;
  if (field.name().size() > kMaxNameBytes || field.missing().size() > kMaxNameBytes) return false;
  if (field.is_list() && (field.is_array() || !IsBlob(field))) return false;
  if (!HasValidParts(field)) return false;
  // Only a field that is never known may lack a size.
  return field.bytes() > 0 || (!field.missing().empty() && !field.is_array());
}

bool WritesKeptRegisterBelow(const sym::Op& op, uint32_t count) {
  return op.to() >= PMUD_REGISTER_KEPT && op.to() - PMUD_REGISTER_KEPT < count;
}

// An op may write only a temporary register, or one of those that its program says it keeps.
bool HasValidRegisters(const sym::Op& op, const sym::Program& program) {
  if (std::max({op.to(), op.left(), op.right()}) >= PMUD_REGISTER_COUNT) return false;
  return op.to() >= PMUD_REGISTER_TEMPORARY ||
         WritesKeptRegisterBelow(op, program.kept_registers());
}

bool IsValidOp(const sym::Op& op, const sym::Site& site) {
  if (op.code() >= PMUD_CODE_COUNT || op.bits() >= 64) return false;
  if (!HasValidRegisters(op, site.program())) return false;
  const auto operand = static_cast<uint64_t>(op.operand());
  const bool fills_field = WritesKeptRegisterBelow(op, site.fields_size());
  switch (op.code()) {
    case PMUD_CODE_LOAD:
    case PMUD_CODE_PUT_NUMBER:
      return op.bits() % 8 == 0;
    case PMUD_CODE_MATCH:
    case PMUD_CODE_INPUT_MATCH:
      return operand < static_cast<uint64_t>(site.program().patterns_size());
    case PMUD_CODE_SEND:
    case PMUD_CODE_OPEN:
    case PMUD_CODE_CLOSE:
      return fills_field;
    case PMUD_CODE_SEND_LIST:
      return fills_field && operand <= kMaxListElements;
    case PMUD_CODE_VECTOR:
      return operand < 2 * kMaxVectorRegisters;
    case PMUD_CODE_EXIT_REGISTER:
      return operand < PMUD_REGISTERS;
    case PMUD_CODE_CHECK:
      return operand > pb::VALUE_MISSING && operand <= pb::ValueState_MAX &&
             pb::ValueState_IsValid(static_cast<int>(operand));
    case PMUD_CODE_INPUT_NUMBER:
    case PMUD_CODE_INPUT_NOT_NULL:
    case PMUD_CODE_INPUT_LENGTH:
      return false;  // Only a replay has these.
    default:
      return true;
  }
}

// The op may take long by itself, or it may be the last of the filter, which is run apart.
bool MayNotBeJumpedOver(const sym::Op& op) {
  return op.is_required() || op.code() == PMUD_CODE_MATCH || op.code() == PMUD_CODE_INPUT_MATCH ||
         op.code() == PMUD_CODE_SEND || op.code() == PMUD_CODE_SEND_LIST ||
         op.code() == PMUD_CODE_OPEN || op.code() == PMUD_CODE_CLOSE;
}

// Each jump stays among the ops, and each piece of contents lies between an open and its close.
bool HasValidFlow(const google::protobuf::RepeatedPtrField<sym::Op>& ops) {
  // For each op, how many of those before it may not be jumped over.
  std::vector<int> barriers{0};
  for (const sym::Op& op : ops) barriers.push_back(barriers.back() + int{MayNotBeJumpedOver(op)});
  bool is_open = false;
  for (int i = 0; i < ops.size(); ++i) {
    const sym::Op& op = ops[i];
    const bool needs_open = op.code() > PMUD_CODE_OPEN && op.code() <= PMUD_CODE_CLOSE;
    const bool needs_closed = op.code() != PMUD_CODE_CLOSE && MayNotBeJumpedOver(op);
    if (is_open ? needs_closed : needs_open) return false;
    if (op.code() == PMUD_CODE_OPEN) is_open = true;
    if (op.code() == PMUD_CODE_CLOSE) is_open = false;
    if (op.code() != PMUD_CODE_JUMP) continue;
    if (op.is_required() || op.operand() < -(i + 1) || op.operand() >= ops.size() - i) return false;
    if (barriers[i + 1 + op.operand()] != barriers[i]) return false;
  }
  return !is_open;
}

bool HasValidPatterns(const sym::Program& program) {
  const auto& entries = program.patterns();
  if (entries.empty()) return true;
  return *entries.rbegin() == PMUD_WILDCARD_END &&
         std::ranges::max(entries) <= PMUD_WILDCARD_ANY_TEXT;
}

}  // namespace

Result<> CheckSiteValues(const sym::Site& site) {
  // A site without a program keeps no registers, and so can have no fields.
  const sym::Program& program = site.program();
  const size_t most_fields = std::min<size_t>(program.kept_registers(), kMaxFields);
  if (program.kept_registers() > PMUD_MAX_KEPT_REGISTERS ||
      static_cast<size_t>(site.fields_size()) > most_fields) {
    return Fail("the symbolizer's answer has too many values");
  }
  if (!std::ranges::all_of(site.fields(), IsValidField))
    return Fail("the symbolizer's answer has a value of an impossible type");
  for (const auto* ops : {&program.at_entry(), &program.at_end()}) {
    for (const sym::Op& op : *ops) {
      if (!IsValidOp(op, site)) return Fail("the symbolizer's answer has an impossible step");
    }
    if (!HasValidFlow(*ops)) return Fail("the symbolizer's answer has an impossible jump");
  }
  if (!HasValidPatterns(program)) return Fail("the symbolizer's answer has an impossible pattern");
  return Ok{};
}

}  // namespace pmud
