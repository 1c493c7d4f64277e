#include "symbolizer/values/objects/containers.h"

#include "common/limits.h"

namespace pmud {
namespace {

// The lowest bit of the first byte is set in a long string. In a short one the rest of that byte is
// the length, and the characters follow it.
Sequence LibcxxStringIn(const Storage& storage, const SequenceLayout& layout, OpBuilder& ops) {
  const Term first_byte = storage.Read(ops, {.bits = 8});
  const Term is_long = ops.Apply(PMUD_CODE_AND, first_byte, Term::Constant(1));
  const Term short_count = ops.Apply(PMUD_CODE_SHIFT_RIGHT, first_byte, Term::Constant(1));
  const Term short_address = storage.From(layout.character_bytes).AddressOf(ops);
  const Term long_count = storage.From(layout.length_offset).Read(ops, {});
  const Term long_address = storage.From(layout.pointer_offset).Read(ops, {});
  return {ops.Select(is_long, long_address, short_address),
          ops.Select(is_long, long_count, short_count)};
}

}  // namespace

Sequence SequenceIn(const Object& container, const SequenceLayout& layout, OpBuilder& ops) {
  using Length = SequenceLayout::Length;
  const Storage& storage = container.storage;
  if (layout.length == Length::kLibcxxString) return LibcxxStringIn(storage, layout, ops);
  const Term address = storage.From(layout.pointer_offset).Read(ops, {});
  if (layout.length == Length::kFixed) return {address, Term::Constant(layout.fixed_count)};
  const Term stored = storage.From(layout.length_offset).Read(ops, {});
  if (layout.length == Length::kStored) return {address, stored};
  const Term bytes = ops.Apply(PMUD_CODE_SUBTRACT, stored, address);
  const Term stride = Term::Constant(StoredBytesOf(layout.element));
  return {address, ops.Apply(PMUD_CODE_DIVIDE, bytes, stride, {.is_signed = true})};
}

std::optional<pb::Field> BlobTypeOf(const SequenceLayout& layout) {
  if (layout.character_bytes > 0) return ScalarType(pb::Field::KIND_STRING, layout.character_bytes);
  // A reference, or a pointer to text, stands for what it leads to.
  const SourceType& element = layout.element;
  if (element.is_reference() || IsRustBox(element) || IsPointerToText(element)) return std::nullopt;
  std::optional<pb::Field> type = element.AsNumber();
  if (!type) return std::nullopt;
  const bool is_byte = type->kind() == pb::Field::KIND_UNSIGNED && type->bytes() == 1;
  if (is_byte && type->enumerators().empty()) {
    type->set_kind(pb::Field::KIND_BYTES);
  } else {
    type->set_is_array(true);
  }
  type->set_is_container(true);
  return type;
}

Object ElementOfSequence(const Object& container, const SequenceLayout& layout, Term index,
                         OpBuilder& ops) {
  const Sequence sequence = SequenceIn(container, layout, ops);
  const Term checked = ops.CheckBelow(index, sequence.count, pb::VALUE_OUT_OF_BOUNDS);
  const Term stride = Term::Constant(StoredBytesOf(layout.element));
  const Term offset = ops.Apply(PMUD_CODE_MULTIPLY, checked, stride);
  return {Storage::InMemory(ops.Add(sequence.address, offset)), layout.element};
}

Term PresenceIn(const Object& holder, const HolderLayout& layout, OpBuilder& ops) {
  return holder.storage.From(layout.presence_offset)
      .Read(ops, {.bits = layout.is_pointer ? 64U : 8U});
}

Object HeldBy(const Object& holder, const HolderLayout& layout, OpBuilder& ops) {
  const Term presence = PresenceIn(holder, layout, ops);
  const Storage around =
      layout.is_pointer ? Storage::InMemory(presence) : holder.storage.OnlyIf(presence);
  return {around.From(layout.value_offset), layout.value};
}

Term TagIn(const Object& choice, const VariantLayout& layout, OpBuilder& ops) {
  if (layout.tag_bytes == 0) return Term::Constant(layout.variants[0].tag.value_or(0));
  const Storage tag = choice.storage.From(layout.tag_offset);
  if (layout.tag_bytes <= sizeof(uint64_t))
    return tag.Read(ops, {.bits = 8 * static_cast<uint32_t>(layout.tag_bytes)});
  // A tag of 16 bytes that has its high half set is a member's own value, not a variant's number.
  const Term is_small = ops.Apply(PMUD_CODE_EQUAL, tag.From(sizeof(uint64_t)).Read(ops, {}), {});
  return ops.Select(is_small, tag.Read(ops, {}), Term::Constant(UINT64_MAX));
}

pb::Field VariantTypeOf(const VariantLayout& layout) {
  // The variant without a tag takes a number that no other has.
  uint64_t unused = 0;
  while (std::ranges::count(layout.variants, std::optional(unused), &Variant::tag) > 0) ++unused;
  pb::Field type = ScalarType(pb::Field::KIND_SIGNED);
  for (const Variant& variant : layout.variants) {
    pb::Enumerator& enumerator = *type.add_enumerators();
    enumerator.set_name(variant.name.substr(0, kMaxNameBytes));
    enumerator.set_value(static_cast<int64_t>(variant.tag.value_or(unused)));
  }
  return type;
}

Number VariantIn(const Object& choice, const VariantLayout& layout, OpBuilder& ops) {
  const pb::Field type = VariantTypeOf(layout);
  const Term tag = TagIn(choice, layout, ops);
  if (layout.variants.back().tag) return {tag, type};
  Term is_listed = ops.Apply(PMUD_CODE_AND, tag, {});
  for (const Variant& variant : layout.variants) {
    if (!variant.tag) continue;
    is_listed = ops.Add(is_listed, ops.Apply(PMUD_CODE_EQUAL, tag, Term::Constant(*variant.tag)));
  }
  return {ops.Select(is_listed, tag, Term::Constant(type.enumerators().rbegin()->value())), type};
}

Object DataOf(const Object& choice, const Variant& variant, OpBuilder& ops) {
  Object all{choice.storage, variant.data};
  return HasOneUnnamedMember(variant) ? MemberOf(all, MembersOf(variant.data)[0], ops) : all;
}

std::optional<Object> VariantNamed(const Object& choice, const VariantLayout& layout,
                                   std::string_view name, OpBuilder& ops) {
  const auto variant = std::ranges::find(layout.variants, name, &Variant::name);
  if (variant == layout.variants.end()) return std::nullopt;
  const Number held = VariantIn(choice, layout, ops);
  const auto index = static_cast<int>(variant - layout.variants.begin());
  const Term wanted = Term::Constant(held.type.enumerators(index).value());
  const Term is_held = ops.Apply(PMUD_CODE_EQUAL, held.term, wanted);
  return DataOf({choice.storage.OnlyIf(is_held), choice.type}, *variant, ops);
}

Object WithoutWrapper(const Object& object, OpBuilder& ops) {
  const std::optional<Member> wrapped = WrappedMemberOf(object.type);
  if (!wrapped) return object;
  return MemberOf({object.storage, object.type}, *wrapped, ops);
}

}  // namespace pmud
