#include "symbolizer/values/objects/conversion.h"

#include "symbolizer/values/objects/arrays.h"
#include "symbolizer/values/objects/reading.h"
#include "trace/model.h"

namespace pmud {
namespace {

using Field = pb::Field;

// Returns the memory that the operand stands for when it is given the TYPE of a string, a buffer or
// an array. That of a pointer or a number is what it points to, and that of a struct is itself.
Result<MemoryRange> MemoryOf(const Operand& operand, const Field& type, OpBuilder& ops) {
  const bool ends_at_nul = type.kind() == Field::KIND_STRING;
  if (const Object* object = ObjectIn(operand)) {
    const Object whole = WithoutReferences(*object, ops);
    // Some of an array's indexes may select elements that are not next to each other.
    if (whole.type.is_array() && whole.indexes > 0) PMUD_TRY(ArrayExtentOf(whole));
    if (const std::optional<Blob> own = AsBlob(whole, ops)) return own->memory;
    if (whole.type.is_record() || whole.type.is_array())
      return MemoryRange{whole.storage.AddressOf(ops), kNoLimit, ends_at_nul};
  }
  PMUD_ASSIGN(const Number address, ToNumber(operand, ops));
  return MemoryRange{address.term, kNoLimit, ends_at_nul};
}

Result<Operand> ConvertToBlob(const Operand& operand, const Field& type, std::optional<Term> count,
                              OpBuilder& ops) {
  PMUD_ASSIGN(const MemoryRange memory, MemoryOf(operand, type, ops));
  if (!count) return {Blob{memory, type}};
  Blob blob = CountedBlob(memory.address, *count, type, ops);
  blob.memory.ends_at_nul = type.kind() == Field::KIND_STRING;
  return {std::move(blob)};
}

Result<Operand> ConvertToNumber(const Operand& operand, const Field& type, OpBuilder& ops) {
  const Object* object = ObjectIn(operand);
  if (object != nullptr) {
    const bool is_pointer_type = type.kind() == Field::KIND_HEX && type.bytes() == sizeof(Address);
    const bool wants_address = object->type.is_reference() && is_pointer_type;
    if (wants_address || !object->type.AsNumber()) return {ReadAs(*object, type, ops)};
  }

  PMUD_ASSIGN(const Number number, ToNumber(operand, ops));
  const bool wants_float = type.kind() == Field::KIND_FLOAT;
  if (wants_float && number.is_from_abi) {
    if (!number.vector_register)
      return {Number{ops.Missing("its vector register is not known here. Capture it by its name"),
                     type}};
    const ReadTime time = number.term.is_at_end ? ReadTime::kAtEnd : ReadTime::kAtEntry;
    const Term bits = ops.VectorRegister(*number.vector_register, /*is_high_half=*/false, time);
    return {Number{ops.Narrow(bits, WidthOf(type)), type}};
  }
  // A float can be shown only as itself, or as its bits in hexadecimal.
  const bool keeps_bits =
      number.type.bytes() == type.bytes() && (wants_float || type.kind() == Field::KIND_HEX);
  if (number.is_float() && !keeps_bits)
    return Fail("this is an f{}. Leave out the TYPE.", 8 * number.type.bytes());
  if (wants_float && object != nullptr && !number.is_float())
    return Fail("this is not a float. Leave out the TYPE.");
  return {Number{ops.Narrow(number.term, WidthOf(type)), type}};
}

}  // namespace

Result<Operand> ConvertToType(const Operand& operand, const Field& type, std::optional<Term> count,
                              OpBuilder& ops) {
  if (const Object* object = ObjectIn(operand))
    PMUD_TRY(CheckHasNoDescriptor(object->type.WithoutReference()));
  if (IsBlob(type)) return ConvertToBlob(operand, type, count, ops);
  return ConvertToNumber(operand, type, ops);
}

}  // namespace pmud
