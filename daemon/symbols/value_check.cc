#include "daemon/symbols/value_check.h"

#include <algorithm>

#include "abi/ops.h"
#include "common/limits.h"
#include "trace/model.h"

namespace pmud {
namespace {

// The kernel's reasons for an unknown value go into the trace as they are.
static_assert(int{PMUD_VALUE_OUT_OF_BOUNDS} == pb::VALUE_OUT_OF_BOUNDS &&
              int{PMUD_VALUE_NEGATIVE_LENGTH} == pb::VALUE_NEGATIVE_LENGTH);

constexpr uint64_t kMaxVectorRegisters = 32;

bool IsValidField(const pb::Field& field) {
  if (!pb::Field::Kind_IsValid(field.kind()) || field.bytes() > sizeof(uint64_t)) return false;
  if (field.name().size() > kMaxNameBytes || field.missing().size() > kMaxNameBytes) return false;
  if (field.is_list() && (field.is_array() || !IsBlob(field))) return false;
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
      return op.bits() % 8 == 0;
    case PMUD_CODE_MATCH:
    case PMUD_CODE_INPUT_MATCH:
      return operand < static_cast<uint64_t>(site.program().patterns_size());
    case PMUD_CODE_SEND:
      return fills_field;
    case PMUD_CODE_SEND_LIST:
      return fills_field && operand <= kMaxListElements;
    case PMUD_CODE_VECTOR:
      return operand < 2 * kMaxVectorRegisters;
    case PMUD_CODE_CHECK:
      return operand > pb::VALUE_MISSING && operand <= pb::ValueState_MAX;
    case PMUD_CODE_INPUT_NUMBER:
    case PMUD_CODE_INPUT_NOT_NULL:
      return false;  // Only a replay has these.
    default:
      return true;
  }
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
  }
  if (!HasValidPatterns(program)) return Fail("the symbolizer's answer has an impossible pattern");
  return Ok{};
}

}  // namespace pmud
