// rustc lays a type out as one scalar, as a pair of them, or as plain memory. It returns the first
// two in registers, plain memory of up to a word as an integer, and the rest through a pointer.
#include <algorithm>
#include <array>

#include "symbolizer/values/conventions/result_place.h"
#include "symbolizer/values/types/members.h"
#include "symbolizer/values/types/variants.h"

namespace pmud {
namespace {

constexpr uint64_t kRustWordBytes = 8;
constexpr int kMaxRustDepth = 16;

struct RustLayout {
  enum class Kind { kScalars, kMemory, kUnknown };

  Kind kind = Kind::kUnknown;
  std::vector<Scalar> scalars;  // One or two, by their offsets.
  // Its one scalar is in a struct, which under #[repr(C)] would be plain memory.
  bool may_be_memory = false;
};

using LayoutKind = RustLayout::Kind;

RustLayout RustLayoutOf(const SourceType& type, int depth);

// Whether it is a tuple, or one of the wrappers of Rust's own library, none of which is #[repr(C)].
bool IsOfRustsOwn(const SourceType& type) {
  constexpr std::array kPrefixes{"(",   "NonZero", "NonNull<",   "Unique<",
                                 "Rc<", "Arc<",    "Nanoseconds"};
  const std::string name = type.name();
  return std::ranges::any_of(kPrefixes, [&](const char* own) { return name.starts_with(own); });
}

std::vector<Member> MembersWithData(const SourceType& record) {
  std::vector<Member> members = MembersOf(record);
  std::erase_if(members, [](const Member& member) { return member.type.bytes() == 0; });
  std::ranges::sort(members, {}, &Member::offset);
  return members;
}

// A pair is laid out as C would, so a type that is packed or has more alignment is none.
RustLayout PairOrMemory(Scalar first, Scalar second, const SourceType& type) {
  const uint64_t alignment = std::max(first.bytes, second.bytes);
  // Older releases align a number of 128 bits to a word only.
  if (alignment > kRustWordBytes) return {};
  if (first.offset != 0 || second.offset != alignment || type.bytes() != 2 * alignment)
    return {LayoutKind::kMemory};
  if (type.alignment() != alignment) return {};
  return {LayoutKind::kScalars, {first, second}};
}

// The members' offsets count from the start of the struct, or of the enum that they are in.
RustLayout LayoutOfMembers(const std::vector<Member>& members, const SourceType& whole, int depth) {
  if (members.empty() || members.size() > 2) return {LayoutKind::kMemory};
  RustLayout first = RustLayoutOf(members[0].type, depth + 1);
  if (members.size() == 1) {
    if (members[0].type.bytes() != whole.bytes()) return {LayoutKind::kMemory};
    if (members[0].type.alignment() != whole.alignment()) return {};
    return first;
  }
  RustLayout second = RustLayoutOf(members[1].type, depth + 1);
  for (const RustLayout* own : {&first, &second}) {
    if (own->kind == LayoutKind::kMemory || own->scalars.size() == 2) return {LayoutKind::kMemory};
  }
  for (const RustLayout* own : {&first, &second}) {
    if (own->kind == LayoutKind::kUnknown || own->may_be_memory) return {};
  }
  first.scalars[0].offset = members[0].offset;
  second.scalars[0].offset = members[1].offset;
  return PairOrMemory(first.scalars[0], second.scalars[0], whole);
}

// The tag and the data are a pair if each variant has at most one scalar, and those are alike.
RustLayout LayoutWithOwnTag(const VariantLayout& layout, const SourceType& type, int depth) {
  std::optional<Scalar> data;
  bool is_unsure = false;
  std::string data_type;
  for (const Variant& variant : layout.variants) {
    const std::vector<Member> members = MembersWithData(variant.data);
    if (members.empty()) continue;
    RustLayout own = RustLayoutOf(members[0].type, depth + 1);
    if (members.size() > 1 || own.kind == LayoutKind::kMemory || own.scalars.size() == 2)
      return {LayoutKind::kMemory};
    if (own.kind == LayoutKind::kUnknown) {
      is_unsure = true;
      continue;
    }
    Scalar scalar = own.scalars[0];
    scalar.offset = members[0].offset;
    if (data && (data->offset != scalar.offset || data->bytes != scalar.bytes ||
                 data->is_float != scalar.is_float))
      return {LayoutKind::kMemory};
    // Only newer releases pair a tag with integers of several types.
    if (own.may_be_memory || (data && data_type != members[0].type.name())) is_unsure = true;
    data = scalar;
    data_type = members[0].type.name();
  }
  if (is_unsure) return {};
  const bool is_one_bit = std::ranges::all_of(
      layout.variants, [](const Variant& variant) { return variant.tag <= 1U; });
  const Scalar tag{
      .offset = layout.tag_offset, .bytes = layout.tag_bytes, .is_one_bit = is_one_bit};
  if (!data)
    return tag.bytes == type.bytes() ? RustLayout{LayoutKind::kScalars, {tag}} : RustLayout{};
  return PairOrMemory(tag, *data, type);
}

// The enum is laid out as its largest variant is, if the others have no data.
RustLayout LayoutWithNiche(const VariantLayout& layout, const SourceType& type, int depth) {
  RustLayout largest = LayoutOfMembers(MembersWithData(layout.variants.back().data), type, depth);
  if (largest.kind == LayoutKind::kMemory) return largest;
  for (const Variant& variant : layout.variants) {
    if (variant.tag && !MembersWithData(variant.data).empty()) return {};
  }
  for (Scalar& scalar : largest.scalars) {
    if (layout.tag_bytes > 0 && scalar.offset == layout.tag_offset) scalar.is_one_bit = false;
  }
  return largest;
}

RustLayout RustLayoutOf(const SourceType& type, int depth) {
  if (depth > kMaxRustDepth || type.is_union() || type.is_vector()) return {};
  if (type.is_array()) return {LayoutKind::kMemory};
  if (const std::optional<VariantLayout> layout = VariantLayoutOf(type)) {
    if (layout->variants.back().tag) return LayoutWithOwnTag(*layout, type, depth);
    return LayoutWithNiche(*layout, type, depth);
  }
  if (type.is_record()) {
    const std::vector<Member> members = MembersWithData(type);
    if (members.empty()) return {};
    RustLayout layout = LayoutOfMembers(members, type, depth);
    if (layout.scalars.size() == 1 && !IsOfRustsOwn(type)) layout.may_be_memory = true;
    return layout;
  }
  const std::optional<pb::Field> number = type.AsNumber();
  const bool is_one_bit =
      number && (number->kind() == pb::Field::KIND_BOOL ||
                 (number->enumerators_size() == 2 && number->enumerators(0).value() == 0 &&
                  number->enumerators(1).value() == 1));
  return {LayoutKind::kScalars,
          {{.bytes = type.bytes(),
            .is_float = type.encoding() == DW_ATE_float,
            .is_one_bit = is_one_bit}}};
}

// It looks no further than a pair could reach, so the work is bounded.
bool HasWideScalar(const SourceType& type, int depth) {
  if (type.is_vector()) return true;
  if (type.bytes() < 2 * kRustWordBytes || type.bytes() > 4 * kRustWordBytes || type.is_array())
    return false;
  if (!type.is_record() || depth == kMaxRustDepth / 2) return true;
  std::vector<Member> members = MembersOf(type);
  const VariantLayout layout = VariantLayoutOf(type).value_or(VariantLayout());
  for (const Variant& variant : layout.variants) {
    for (Member& member : MembersOf(variant.data)) members.push_back(std::move(member));
  }
  return std::ranges::any_of(
      members, [&](const Member& member) { return HasWideScalar(member.type, depth + 1); });
}

ResultPlace InOneInteger(uint64_t bytes) { return {.registers = {{.bytes = bytes}}}; }

}  // namespace

std::optional<ResultPlace> PlaceOfRustResult(const SourceType& type) {
  const uint64_t bytes = type.bytes();
  // Beyond two words, only a vector or a pair with a number of 128 bits could be in registers.
  if (bytes > 2 * kRustWordBytes && !HasWideScalar(type, 0))
    return ResultPlace{.is_in_memory = true};
  const RustLayout layout = RustLayoutOf(type, 0);
  if (layout.kind == LayoutKind::kUnknown) return std::nullopt;
  if (layout.kind == LayoutKind::kMemory)
    return bytes <= kRustWordBytes ? InOneInteger(bytes) : ResultPlace{.is_in_memory = true};
  if (bytes > 2 * kRustWordBytes) return std::nullopt;

  const Scalar& first = layout.scalars[0];
  if (layout.may_be_memory && (first.is_float || first.bytes > kRustWordBytes)) return std::nullopt;
  if (first.bytes <= kRustWordBytes) return ResultPlace{.registers = layout.scalars};
  if (first.is_float) return std::nullopt;
  return ResultPlace{.registers = {{.bytes = kRustWordBytes},
                                   {.offset = kRustWordBytes, .bytes = kRustWordBytes}}};
}

}  // namespace pmud
