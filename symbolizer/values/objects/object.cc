#include "symbolizer/values/objects/object.h"

#include "symbolizer/values/objects/arrays.h"
#include "trace/model.h"

namespace pmud {
namespace {

using Field = pb::Field;
using Step = sym::Step;

constexpr Term kNoLimit{.offset = -1};
// As PMUD_ABSURD_BYTES, by which the kernel judges the lengths of a list's elements.
constexpr uint64_t kAbsurdBytes = uint64_t{1} << 31;

Blob TextAt(Term address, Term most_bytes = kNoLimit) {
  return {{address, most_bytes, true}, NumberType(Field::KIND_STRING, 1)};
}

Term Times(Term count, uint32_t bytes, OpBuilder& steps) {
  if (count.is_constant()) return Term::Constant(static_cast<uint64_t>(count.offset) * bytes);
  return bytes == 1 ? count : steps.Apply(Step::CODE_MULTIPLY, count, Term::Constant(bytes));
}

// read() returns -1 when it fails. Without debug info an int's -1 is 2^32 - 1, and so is an
// unsigned one's with it, so a length that large is unknown too.
Term CheckedCount(Term count, const Field& type, OpBuilder& steps) {
  const uint64_t element_bytes = type.is_list() ? sizeof(Address) : type.bytes();
  return steps.Below(count, Term::Constant(kAbsurdBytes / element_bytes),
                     pb::VALUE_NEGATIVE_LENGTH);
}

Number ReadNumber(const Object& object, const Field& type, OpBuilder& steps) {
  if (object.bits == 0) return {object.storage.Read(steps, WidthOf(type)), type};
  const uint32_t whole_bytes = (object.low_bit + object.bits + 7) / 8;
  if (object.bits > 64 || whole_bytes > 8)
    return {steps.Missing("the bit field spans over 8 bytes"), type};
  return {steps.Apply(Step::CODE_SHIFT_RIGHT, object.storage.Read(steps, {8 * whole_bytes}),
                      Term::Constant(object.low_bit), {object.bits, WidthOf(type).is_signed}),
          type};
}

std::optional<Blob> ArrayAsBlob(const Object& array, OpBuilder& steps) {
  const SourceType target = array.type.Target();
  const Result<ArrayStretch> stretch = StretchOf(array);
  const bool has_end = stretch.ok() && stretch->bytes;
  const Term bytes = has_end ? Term::Constant(*stretch->bytes) : kNoLimit;
  // Text needs no bounds, since it ends at its NUL.
  const bool is_row = stretch.ok() ? stretch->dimensions == 1 : array.type.has_one_dimension();
  if (target.is_char() && is_row && CheckIsInPlace(array).ok())
    return TextAt(array.storage.AddressOf(steps), bytes);
  std::optional<Field> element = target.AsNumber();
  if (!element || !has_end) return std::nullopt;
  element->set_is_array(true);
  return Blob{{array.storage.AddressOf(steps), bytes}, *element};
}

std::optional<Blob> AsBlob(const Object& object, OpBuilder& steps) {
  const SourceType target = object.type.Target();
  if (object.type.is_pointer() && target.is_char()) return TextAt(object.storage.Read(steps, {}));
  if (const auto sequence = object.type.AsSequence()) {
    const Term address = object.storage.From(sequence->pointer_offset).Read(steps, {});
    const Term length = object.storage.From(sequence->length_offset).Read(steps, {});
    const Term count = CheckedCount(length, sequence->type, steps);
    return Blob{{address, Times(count, sequence->type.bytes(), steps)}, sequence->type};
  }
  return object.type.is_array() ? ArrayAsBlob(object, steps) : std::nullopt;
}

Error NotSimple(const Object& object) {
  const SourceType& type = object.type;
  if (const std::vector<Member> members = MembersOf(type); !members.empty()) {
    return Fail("this is a {}. Name one of its members, such as .{}.",
                type.name().empty() ? "struct" : type.name(), members.front().name);
  }
  if (!type.is_array()) return Fail("pmud cannot show the type {}. Give it a TYPE.", type.name());
  const Result<ArrayStretch> stretch = StretchOf(object);
  if (!stretch.ok()) return stretch.error();
  if (!stretch->bytes)
    return Fail("this array has no declared end. Give it a TYPE with a length, or an index.");
  return Fail("pmud cannot show the type of this array. Give it a TYPE.");
}

Result<Operand> ConvertToBlob(const Operand& operand, const Field& type,
                              const std::optional<Number>& count, OpBuilder& steps) {
  Blob blob{{.bytes = kNoLimit, .ends_at_nul = type.kind() == Field::KIND_STRING}, type};
  const auto* object = std::get_if<Object>(&operand);
  const std::optional<Object> whole =
      object != nullptr ? std::optional(WithoutReferences(*object, steps)) : std::nullopt;
  if (whole && whole->type.is_array() && whole->indexes > 0) PMUD_TRY(StretchOf(*whole));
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
  const Term length = CheckedCount(count->term, type, steps);
  blob.span.bytes = Times(length, type.bytes(), steps);
  blob.list.count = length;
  return {blob};
}

}  // namespace

Width WidthOf(const Field& type) { return {8 * type.bytes(), type.kind() == Field::KIND_SIGNED}; }

Object MemberOf(const Object& record, const Member& member, OpBuilder& steps) {
  Storage around = record.storage;
  for (const VirtualBase& base : member.virtual_bases) {
    const Term derived = around.From(base.vtable_pointer_offset).AddressOf(steps);
    const Term vtable = steps.Load(derived, {}, false);
    const Term distance = steps.Load(vtable.Plus(-base.bytes_before), {}, false);
    around = Storage::InMemory(steps.Add(derived, distance));
  }
  if (!member.has_known_place)
    around = Storage::Nowhere("its place is computed in a way that pmud cannot follow");
  return {.storage = around.From(member.offset),
          .type = member.type,
          .low_bit = member.low_bit,
          .bits = member.bits,
          .may_run_on = record.may_run_on && member.is_last};
}

Object Pointee(const Object& pointer, OpBuilder& steps) {
  const SourceType target = pointer.type.Target();
  return {.storage = Storage::InMemory(pointer.storage.Read(steps, {})),
          .type = target,
          .may_run_on = target.is_record()};
}

Object WithoutReferences(Object object, OpBuilder& steps) {
  constexpr int kMaxReferences = 4;
  for (int i = 0; i < kMaxReferences && object.type.is_reference(); ++i)
    object = Pointee(object, steps);
  return object;
}

Result<Operand> Simplify(const Operand& operand, OpBuilder& steps) {
  if (!std::holds_alternative<Object>(operand)) return operand;
  const Object object = WithoutReferences(std::get<Object>(operand), steps);
  if (std::optional<Blob> blob = AsBlob(object, steps)) return {*std::move(blob)};
  PMUD_ASSIGN(Number number, ToNumber(object, steps));
  return {std::move(number)};
}

Result<Number> ToNumber(const Operand& operand, OpBuilder& steps) {
  if (const auto* number = std::get_if<Number>(&operand)) return *number;
  if (const auto* blob = std::get_if<Blob>(&operand); blob != nullptr && !blob->is_comm) {
    return Number{blob->span.address, NumberType(Field::KIND_HEX)};
  }
  if (!std::holds_alternative<Object>(operand)) return Fail("an integer is needed here.");
  const Object object = WithoutReferences(std::get<Object>(operand), steps);
  const std::optional<Field> type =
      object.type.is_void() ? NumberType(Field::KIND_SIGNED) : object.type.AsNumber();
  if (!type) return NotSimple(object);
  return ReadNumber(object, *type, steps);
}

Result<Operand> Convert(const Operand& operand, const Field& type,
                        const std::optional<Number>& count, OpBuilder& steps) {
  const auto* object = std::get_if<Object>(&operand);
  if (object != nullptr) {
    const bool is_reference = object->type.is_reference();
    PMUD_TRY(CheckIsInPlace({.type = is_reference ? object->type.Target() : object->type}));
  }
  if (IsBlob(type)) return ConvertToBlob(operand, type, count, steps);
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
