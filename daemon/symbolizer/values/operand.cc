#include "daemon/symbolizer/values/operand.h"

#include "common/trace/model.h"

namespace pmud {
namespace {

using Field = pb::Field;
using Step = sym::Step;

constexpr Term kNoLimit{.offset = -1};

Blob TextAt(Term address, Term most_bytes = kNoLimit) {
  return {{address, most_bytes, true}, NumberType(Field::KIND_STRING, 1)};
}

Term Times(Term count, uint32_t bytes, StepBuilder& steps) {
  if (count.is_constant()) return Term::Constant(static_cast<uint64_t>(count.offset) * bytes);
  return bytes == 1 ? count : steps.Apply(Step::CODE_MULTIPLY, count, Term::Constant(bytes));
}

Number ReadNumber(const Object& object, const Field& type, StepBuilder& steps) {
  if (object.bits == 0) return {object.storage.Read(steps, WidthOf(type)), type};
  const uint32_t whole_bytes = (object.low_bit + object.bits + 7) / 8;
  if (object.bits > 64 || whole_bytes > 8)
    return {steps.Missing("the bit field spans over 8 bytes"), type};
  return {steps.Apply(Step::CODE_SHIFT_RIGHT, object.storage.Read(steps, {8 * whole_bytes}),
                      Term::Constant(object.low_bit), {object.bits, WidthOf(type).is_signed}),
          type};
}

std::optional<Blob> AsBlob(const Object& object, StepBuilder& steps) {
  const SourceType target = object.type.Target();
  if (object.type.is_pointer() && target.is_char()) return TextAt(object.storage.Read(steps, {}));
  if (const auto sequence = object.type.AsSequence()) {
    const Term address = object.storage.From(sequence->pointer_offset).Read(steps, {});
    const Term count = object.storage.From(sequence->length_offset).Read(steps, {});
    return Blob{{address, Times(count, sequence->type.bytes(), steps)}, sequence->type};
  }
  std::optional<Field> element = object.type.is_array() ? target.AsNumber() : std::nullopt;
  // An array of no stated length ends a struct.
  const Term bytes = object.type.bytes() == 0 ? kNoLimit : Term::Constant(object.type.bytes());
  if (element && target.is_char() && object.type.has_one_dimension())
    return TextAt(object.storage.AddressOf(steps), bytes);
  if (!element || object.type.bytes() == 0) return std::nullopt;
  element->set_is_array(true);
  return Blob{{object.storage.AddressOf(steps), bytes}, *element};
}

Error NotSimple(const SourceType& type) {
  if (type.is_record() && !type.Members().empty()) {
    return Fail("this is a {}. Name one of its members, such as .{}.",
                type.name().empty() ? "struct" : type.name(), type.Members().front().name);
  }
  return Fail("pmud cannot show the type {}. Give it a TYPE.",
              type.is_array() ? "of this array" : type.name());
}

Result<Operand> ConvertToBlob(const Operand& operand, const Field& type,
                              const std::optional<Number>& count, StepBuilder& steps) {
  Blob blob{{.bytes = kNoLimit, .ends_at_nul = type.kind() == Field::KIND_STRING}, type};
  const auto* object = std::get_if<Object>(&operand);
  const std::optional<Object> whole =
      object != nullptr ? std::optional(WithoutReferences(*object, steps)) : std::nullopt;
  if (const std::optional<Blob> own = whole ? AsBlob(*whole, steps) : std::nullopt) {
    blob.span.address = own->span.address;
    if (!count) blob.span = own->span;
  } else if (whole && (whole->type.is_record() || whole->type.is_array())) {
    blob.span.address = whole->storage.AddressOf(steps);
  } else {
    PMUD_ASSIGN(const Number address, ToNumber(operand, steps));
    blob.span.address = address.term;
  }
  if (!count) return {blob};
  Term length = count->term;
  // As read() returns when it fails.
  if (count->type.kind() == Field::KIND_SIGNED && !(length.is_constant() && length.offset >= 0)) {
    length = steps.Apply(Step::CODE_MULTIPLY, length,
                         steps.Apply(Step::CODE_GREATER, length, {}, {64, true}));
  }
  blob.span.bytes = Times(length, type.bytes(), steps);
  blob.list.count = length;
  return {blob};
}

}  // namespace

Width WidthOf(const Field& type) { return {8 * type.bytes(), type.kind() == Field::KIND_SIGNED}; }

Object MemberOf(const Object& record, const Member& member) {
  return {record.storage.From(member.offset), member.type, member.low_bit, member.bits};
}

Object Pointee(const Object& pointer, StepBuilder& steps) {
  return {Storage::InMemory(pointer.storage.Read(steps, {})), pointer.type.Target()};
}

Object WithoutReferences(Object object, StepBuilder& steps) {
  constexpr int kMaxReferences = 4;
  for (int i = 0; i < kMaxReferences && object.type.is_reference(); ++i)
    object = Pointee(object, steps);
  return object;
}

Result<Operand> Simplify(const Operand& operand, StepBuilder& steps) {
  if (!std::holds_alternative<Object>(operand)) return operand;
  const Object object = WithoutReferences(std::get<Object>(operand), steps);
  if (std::optional<Blob> blob = AsBlob(object, steps)) return {*std::move(blob)};
  PMUD_ASSIGN(Number number, ToNumber(object, steps));
  return {std::move(number)};
}

Result<Number> ToNumber(const Operand& operand, StepBuilder& steps) {
  if (const auto* number = std::get_if<Number>(&operand)) return *number;
  if (const auto* blob = std::get_if<Blob>(&operand); blob != nullptr && !blob->is_comm) {
    return Number{blob->span.address, NumberType(Field::KIND_HEX)};
  }
  if (!std::holds_alternative<Object>(operand)) return Fail("an integer is needed here.");
  const Object object = WithoutReferences(std::get<Object>(operand), steps);
  const std::optional<Field> type =
      object.type.is_void() ? NumberType(Field::KIND_SIGNED) : object.type.AsNumber();
  if (!type) return NotSimple(object.type);
  return ReadNumber(object, *type, steps);
}

Result<Operand> Convert(const Operand& operand, const Field& type,
                        const std::optional<Number>& count, StepBuilder& steps) {
  if (IsBlob(type)) return ConvertToBlob(operand, type, count, steps);
  const auto* object = std::get_if<Object>(&operand);
  if (object != nullptr && !object->type.AsNumber()) return {ReadNumber(*object, type, steps)};
  const bool wants_address = object != nullptr && object->type.is_reference() &&
                             type.kind() == Field::KIND_HEX && type.bytes() == 8;
  if (wants_address) return {ReadNumber(*object, type, steps)};

  PMUD_ASSIGN(const Number number, ToNumber(operand, steps));
  const bool is_float = type.kind() == Field::KIND_FLOAT;
  if (is_float && number.is_from_abi) return {Number{steps.Missing(kInVectorRegister), type}};
  if (number.type.kind() == Field::KIND_FLOAT &&
      (number.type.bytes() != type.bytes() || (!is_float && type.kind() != Field::KIND_HEX))) {
    return Fail("this is an f{}. Leave out the TYPE.", 8 * number.type.bytes());
  }
  if (is_float && object != nullptr && number.type.kind() != Field::KIND_FLOAT)
    return Fail("this is not a float. Leave out the TYPE.");
  return {Number{steps.Narrow(number.term, WidthOf(type)), type}};
}

}  // namespace pmud
