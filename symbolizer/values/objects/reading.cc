#include "symbolizer/values/objects/reading.h"

#include <memory>
#include <vector>

#include "abi/values.h"
#include "expr/compile/operators.h"
#include "symbolizer/values/objects/arrays.h"
#include "symbolizer/values/objects/containers.h"

namespace pmud {
namespace {

Blob TextAt(Term address, Term most_bytes, const SourceType& character) {
  return {.memory = {address, most_bytes, /*ends_at_nul=*/true},
          .type = ScalarType(pb::Field::KIND_STRING, character.bytes())};
}

std::optional<Blob> ArrayAsBlob(const Object& array, OpBuilder& ops) {
  const SourceType element_type = array.type.Target();
  const Result<ArrayExtent> extent = ArrayExtentOf(array);
  const bool has_end = extent.ok() && extent->bytes;
  const Term bytes = has_end ? Term::Constant(*extent->bytes) : kNoLimit;
  // Text needs no bounds, since it ends at its NUL.
  const bool is_row = extent.ok() ? extent->dimensions == 1 : array.type.has_one_dimension();
  const bool is_text = element_type.is_char() || element_type.wide_character_bytes() > 0;
  if (is_text && is_row && CheckHasNoDescriptor(array.type).ok())
    return TextAt(array.storage.AddressOf(ops), bytes, element_type);
  std::optional<pb::Field> type = element_type.AsNumber();
  if (!type || !has_end) return std::nullopt;
  type->set_is_array(true);
  return Blob{{array.storage.AddressOf(ops), bytes}, *type};
}

Error WhyNotANumber(const Object& object) {
  const SourceType& type = object.type;
  if (type.AsWideNumber()) return Fail("this has 128 bits. For its low half, give it a TYPE.");
  if (SequenceLayoutOf(type))
    return Fail("this is a {}. Use its len(), or an element.", type.name());
  if (HolderLayoutOf(type))
    return Fail("this is a {}. Compare it with null, or put * before it.", type.name());
  if (IsGoInterface(type)) return Fail("an interface can be compared only with nil.");
  const std::vector<Member> members = MembersOf(type);
  if (!members.empty()) {
    return Fail("this is a {}. Name one of its members, such as .{}.",
                type.name().empty() ? "struct" : type.name(), members.front().name);
  }
  if (!type.is_array()) return Fail("pmud cannot show the type {}. Give it a TYPE.", type.name());
  PMUD_ASSIGN(const ArrayExtent extent, ArrayExtentOf(object));
  if (!extent.bytes)
    return Fail("this array has no declared end. Give it a TYPE with a length, or an index.");
  return Fail("pmud cannot show the type of this array. Give it a TYPE.");
}

Result<Number> ReadAsOwnType(const Object& object, OpBuilder& ops) {
  // Memory of no known type, such as *(arg0+8), is read as a signed word.
  if (object.type.is_void()) return ReadAs(object, ScalarType(pb::Field::KIND_SIGNED), ops);
  if (const std::optional<VariantLayout> layout = VariantLayoutOf(object.type))
    return VariantIn(object, *layout, ops);
  const std::optional<pb::Field> type = object.type.AsNumber();
  if (!type) return WhyNotANumber(object);
  return ReadAs(object, *type, ops);
}

Result<Operand> ElementOfPointer(const Object& pointer, Term index, OpBuilder& ops) {
  // Pascal's strings and dynamic arrays are described as plain pointers.
  if (pointer.type.counts_from_one()) {
    return Fail(
        "this is a pointer, and in its language the first index need not be 0. If it points to an "
        "array, write (*NAME)[N]. Otherwise give it a TYPE, such as :str.");
  }
  const uint64_t element_bytes = pointer.type.Target().bytes();
  if (element_bytes == 0) return HasNoElements();
  Object element = Pointee(pointer, ops);
  const Term offset = ops.Apply(PMUD_CODE_MULTIPLY, index, Term::Constant(element_bytes));
  element.storage = Storage::InMemory(ops.Add(element.storage.AddressOf(ops), offset));
  return AsOperand(std::move(element));
}

class DwarfObject : public ProgramObject {
 public:
  explicit DwarfObject(Object object) : object_(std::move(object)) {}

  const Object& object() const { return object_; }

  Result<Operand> ReadValue(OpBuilder& ops) const override {
    const Object object = WithoutReferences(object_, ops);
    if (std::optional<Blob> blob = AsBlob(object, ops)) return {*std::move(blob)};
    PMUD_ASSIGN(Number number, ReadAsOwnType(WithoutReferences(object, ops), ops));
    return {std::move(number)};
  }

  Result<Number> ReadNumber(OpBuilder& ops) const override {
    return ReadAsOwnType(WithoutReferences(object_, ops), ops);
  }

  Result<Operand> Element(Term index, OpBuilder& ops) const override {
    const Object whole = WithoutWrapper(WithoutReferences(object_, ops), ops);
    const std::optional<SequenceLayout> layout = SequenceLayoutOf(whole.type);
    if (layout && layout->character_bytes == 0)
      return AsOperand(ElementOfSequence(whole, *layout, index, ops));
    if (whole.type.is_pointer()) return ElementOfPointer(whole, index, ops);
    if (whole.type.is_array()) {
      PMUD_ASSIGN(Object element, ElementOfArray(whole, index, ops));
      return AsOperand(std::move(element));
    }
    const std::optional<Blob> sequence = AsBlob(whole, ops);
    if (!sequence) return HasNoElements();
    return ApplyIndex(*sequence, index, ops);
  }

  Result<Term> Length(OpBuilder& ops) const override {
    const Object whole = WithoutWrapper(WithoutReferences(object_, ops), ops);
    if (const std::optional<SequenceLayout> layout = SequenceLayoutOf(whole.type))
      return SequenceIn(whole, *layout, ops).count;
    if (const std::optional<Blob> blob = AsBlob(whole, ops); blob && blob->memory.ends_at_nul)
      return LengthOf(*blob, ops);
    if (!whole.type.is_array()) return HasNoLength();
    PMUD_ASSIGN(const ArrayExtent extent, ArrayExtentOf(whole));
    const uint64_t element_bytes = whole.type.Target().bytes();
    if (!extent.bytes) return Fail("this array has no declared end.");
    return Term::Constant(*extent.bytes / element_bytes);
  }

  std::optional<Term> Presence(OpBuilder& ops) const override {
    const SourceType type = object_.type.WithoutReference();
    if (IsGoInterface(type)) return object_.storage.Read(ops, {});
    const std::optional<HolderLayout> layout = HolderLayoutOf(type);
    if (!layout) return std::nullopt;
    return PresenceIn(WithoutReferences(object_, ops), *layout, ops);
  }

  std::optional<pb::Field> number_type() const override {
    const SourceType type = object_.type.WithoutReference();
    if (const std::optional<VariantLayout> layout = VariantLayoutOf(type))
      return VariantTypeOf(*layout);
    return object_.type.AsNumber();
  }

  bool is_typed_pointer() const override {
    return object_.type.is_pointer() && object_.type.Target().bytes() > 1;
  }

 private:
  Object object_;
};

}  // namespace

Operand AsOperand(Object object) { return std::make_shared<const DwarfObject>(std::move(object)); }

const Object* ObjectIn(const Operand& operand) {
  const auto* wrapper = dynamic_cast<const DwarfObject*>(ProgramObjectIn(operand));
  return wrapper != nullptr ? &wrapper->object() : nullptr;
}

Number ReadAs(const Object& object, const pb::Field& type, OpBuilder& ops) {
  if (object.bits == 0) return {object.storage.Read(ops, WidthOf(type)), type};
  const uint32_t whole_bytes = (object.low_bit + object.bits + 7) / 8;
  if (object.bits > 64 || whole_bytes > 8)
    return {ops.Missing("the bit field spans over 8 bytes"), type};
  const Term bytes = object.storage.Read(ops, {.bits = 8 * whole_bytes});
  const Width width{object.bits, WidthOf(type).is_signed};
  return {ops.Apply(PMUD_CODE_SHIFT_RIGHT, bytes, Term::Constant(object.low_bit), width), type};
}

std::optional<Blob> AsBlob(const Object& object, OpBuilder& ops) {
  if (IsPointerToText(object.type))
    return TextAt(object.storage.Read(ops, {}), kNoLimit, object.type.Target());
  if (const std::optional<SequenceLayout> layout = SequenceLayoutOf(object.type)) {
    const std::optional<pb::Field> type = BlobTypeOf(*layout);
    if (!type) return std::nullopt;
    const Sequence sequence = SequenceIn(object, *layout, ops);
    return CountedBlob(sequence.address, sequence.count, *type, ops);
  }
  if (object.type.is_array()) return ArrayAsBlob(object, ops);
  return std::nullopt;
}

// read() returns -1 when it fails. Without debug info an int's -1 looks like 2^32 - 1, and so does
// that of an unsigned int with it. So a length that large counts as negative too.
Blob CountedBlob(Term address, Term count, const pb::Field& type, OpBuilder& ops) {
  const uint64_t element_bytes = type.is_list() ? sizeof(Address) : type.bytes();
  const Term limit = Term::Constant(PMUD_NEGATIVE_LENGTH_BYTES / element_bytes);
  const Term checked = ops.CheckBelow(count, limit, pb::VALUE_NEGATIVE_LENGTH);
  Term bytes = checked;
  if (type.bytes() != 1)
    bytes = ops.Apply(PMUD_CODE_MULTIPLY, checked, Term::Constant(type.bytes()));
  return {.memory = {address, bytes}, .type = type, .list = {.count = checked}};
}

}  // namespace pmud
