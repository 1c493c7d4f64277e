#include "expr/compile/operand.h"

namespace pmud {
namespace {

// An address in the first page is a null pointer plus a member's offset.
constexpr uint64_t kLastNullAddress = 4095;

Error IntegerNeeded() { return Fail("an integer is needed here."); }

Result<Number> RefuseFloat(Result<Number> number) {
  if (number.ok() && number->is_float()) return IntegerNeeded();
  return number;
}

}  // namespace

pb::Field ScalarType(pb::Field::Kind kind, uint32_t bytes) {
  pb::Field type;
  type.set_kind(kind);
  type.set_bytes(bytes);
  return type;
}

Width WidthOf(const pb::Field& type) {
  return {.bits = 8 * type.bytes(), .is_signed = type.kind() == pb::Field::KIND_SIGNED};
}

const ProgramObject* ProgramObjectIn(const Operand& operand) {
  const auto* object = std::get_if<ObjectPointer>(&operand);
  return object != nullptr ? object->get() : nullptr;
}

Result<Operand> ReadValue(const Operand& operand, OpBuilder& ops) {
  const ProgramObject* object = ProgramObjectIn(operand);
  if (object == nullptr) return operand;
  return object->ReadValue(ops);
}

Result<Number> ToNumber(const Operand& operand, OpBuilder& ops) {
  if (const auto* number = std::get_if<Number>(&operand)) return *number;
  if (const ProgramObject* object = ProgramObjectIn(operand)) return object->ReadNumber(ops);
  const auto* blob = std::get_if<Blob>(&operand);
  if (blob == nullptr || blob->input) return IntegerNeeded();
  return Number{blob->memory.address, ScalarType(pb::Field::KIND_HEX)};
}

Result<Number> ToInteger(const Operand& operand, OpBuilder& ops) {
  return RefuseFloat(ToNumber(operand, ops));
}

Result<Number> ToNullTest(const Operand& operand, OpBuilder& ops) {
  if (const ProgramObject* object = ProgramObjectIn(operand)) {
    if (const std::optional<Term> presence = object->Presence(ops)) return Number{*presence};
  }
  Result<Number> number = ToNumber(operand, ops);
  if (number.ok()) return number;
  const Result<Operand> value = ReadValue(operand, ops);
  const Blob* blob = value.ok() ? std::get_if<Blob>(&*value) : nullptr;
  if (blob == nullptr) return number;
  if (blob->input) return Number{ops.InputNotNull(*blob->input)};
  return Number{
      ops.Apply(PMUD_CODE_GREATER, blob->memory.address, Term::Constant(kLastNullAddress))};
}

Result<Number> ToCondition(const Operand& operand, OpBuilder& ops) {
  return RefuseFloat(ToNullTest(operand, ops));
}

}  // namespace pmud
