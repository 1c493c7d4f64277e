#include "symbolizer/values/types/variants.h"

#include <cstring>

#include "common/text.h"
#include "symbolizer/values/types/members.h"

namespace pmud {
namespace {

constexpr size_t kMaxVariants = 1024;

// A tag of 16 bytes is given as a block, of which this takes the low half.
std::optional<uint64_t> TagOf(Dwarf_Die& variant, uint64_t tag_bytes) {
  std::optional<uint64_t> tag = NumberOf(variant, DW_AT_discr_value);
  Dwarf_Attribute attribute;
  Dwarf_Block block;
  if (!tag && dwarf_formblock(dwarf_attr(&variant, DW_AT_discr_value, &attribute), &block) == 0)
    std::memcpy(&tag.emplace(), block.data, std::min<size_t>(block.length, sizeof(uint64_t)));
  if (tag && tag_bytes < sizeof(uint64_t)) *tag &= (uint64_t{1} << 8 * tag_bytes) - 1;
  return tag;
}

VariantLayout ReadVariantPart(Dwarf_Die& part, const SourceType& type) {
  VariantLayout layout;
  if (std::optional<Dwarf_Die> tag = ReferenceOf(part, DW_AT_discr)) {
    layout.tag_offset = NumberOf(*tag, DW_AT_data_member_location).value_or(0);
    layout.tag_bytes = type.TypeOf(*tag).bytes();
  }
  ForEachChild(part, [&](Dwarf_Die& variant) {
    Dwarf_Die member;
    if (dwarf_tag(&variant) != DW_TAG_variant || dwarf_child(&variant, &member) != 0) return;
    if (layout.variants.size() > kMaxVariants) return;
    layout.variants.push_back({std::string(TextOf(member, DW_AT_name)),
                               TagOf(variant, layout.tag_bytes), type.TypeOf(member)});
  });
  return layout;
}

}  // namespace

std::optional<VariantLayout> VariantLayoutOf(const SourceType& type) {
  if (!type.is_record() || !type.is_of_rust()) return std::nullopt;
  std::optional<VariantLayout> layout;
  ForEachChild(type.Definition().value_or(Dwarf_Die()), [&](Dwarf_Die& child) {
    if (dwarf_tag(&child) == DW_TAG_variant_part) layout = ReadVariantPart(child, type);
  });
  if (!layout || layout->variants.empty() || layout->variants.size() > kMaxVariants)
    return std::nullopt;
  // Without a tag, the debug info does not say which of several variants is the one that can exist.
  const bool is_ambiguous = layout->tag_bytes == 0 && layout->variants.size() > 1;
  if (is_ambiguous || layout->tag_bytes > 2 * sizeof(uint64_t)) return std::nullopt;
  // That for any other tag is tried last.
  std::ranges::stable_sort(layout->variants, {}, [](const Variant& one) { return !one.tag; });
  return layout;
}

bool HasOneUnnamedMember(const Variant& variant) {
  const std::vector<Member> members = MembersOf(variant.data);
  return members.size() == 1 && WithoutTuplePrefix(members[0].name) == "0";
}

std::string_view WithoutTuplePrefix(std::string_view member_name) {
  const bool is_numbered =
      member_name.starts_with("__") && ParseNumber<uint32_t>(member_name.substr(2));
  return is_numbered ? member_name.substr(2) : member_name;
}

}  // namespace pmud
