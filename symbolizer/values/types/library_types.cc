#include "symbolizer/values/types/library_types.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "common/text.h"

namespace pmud {
namespace {

using Length = SequenceLayout::Length;
using MemberNames = std::initializer_list<std::string_view>;

constexpr uint64_t kLibstdcxxStringBytes = 32;
constexpr uint64_t kLibcxxStringBytes = 24;

// Follows the names from member to member. The result's offset counts from the outermost record.
std::optional<Member> MemberAt(const SourceType& record, MemberNames path) {
  Member reached{.type = record};
  for (const std::string_view name : path) {
    const Result<std::optional<Member>> next = FindMember(reached.type, name);
    if (!next.ok() || !*next || !(*next)->virtual_bases.empty()) return std::nullopt;
    reached = {.type = (*next)->type, .offset = reached.offset + (*next)->offset};
  }
  return reached;
}

// The libraries, and the releases of each, have different names for the same member.
std::optional<Member> AnyMemberOf(const SourceType& record, MemberNames names) {
  for (const std::string_view name : names) {
    if (std::optional<Member> member = MemberAt(record, {name})) return member;
  }
  return std::nullopt;
}

// Looks through members at any depth, for a pointer that is nested differently in each release.
std::optional<Member> FirstPointerIn(const SourceType& record,
                                     const std::function<bool(const SourceType&)>& is_wanted,
                                     int& members_left) {
  for (const Member& member : MembersOf(record)) {
    if (--members_left < 0) break;
    if (member.type.is_pointer() && is_wanted(member.type.Target())) return member;
    if (std::optional<Member> inner = FirstPointerIn(member.type, is_wanted, members_left))
      return Member{.type = inner->type, .offset = member.offset + inner->offset};
  }
  return std::nullopt;
}

std::optional<Member> FirstPointerIn(const SourceType& record,
                                     const std::function<bool(const SourceType&)>& is_wanted) {
  int members_left = 64;
  return FirstPointerIn(record, is_wanted, members_left);
}

std::optional<Member> FirstPointerIn(const SourceType& record) {
  return FirstPointerIn(record, [](const SourceType&) { return true; });
}

std::optional<SequenceLayout> PointerAndLength(const std::optional<Member>& pointer,
                                               const std::optional<Member>& length) {
  if (!pointer || !length || !pointer->type.is_pointer()) return std::nullopt;
  return SequenceLayout{.pointer_offset = pointer->offset,
                        .length_offset = length->offset,
                        .element = pointer->type.Target()};
}

std::optional<SequenceLayout> AsText(std::optional<SequenceLayout> layout, uint32_t bytes) {
  if (!layout || bytes == 0) return std::nullopt;
  layout->character_bytes = bytes;
  return layout;
}

std::optional<SequenceLayout> AsSlice(std::optional<SequenceLayout> layout) {
  if (layout) layout->is_slice = true;
  return layout;
}

// `name` is such as "basic_string<wchar_t, ...>". Returns 0 if it is not of that template.
uint32_t CharacterBytesIn(std::string_view name, std::string_view of_template) {
  if (!name.starts_with(of_template) || !name.substr(of_template.size()).starts_with('<')) return 0;
  name.remove_prefix(of_template.size() + 1);
  return CharacterBytesOf(name.substr(0, name.find_first_of(",>")));
}

// The layouts are part of each library's ABI, whose version its namespace names.
std::optional<SequenceLayout> CxxString(const SourceType& type) {
  const uint32_t bytes = CharacterBytesIn(type.name(), "basic_string");
  // An allocator with state, such as that of std::pmr, moves the members.
  if (bytes == 0 || type.name().find("::allocator<") == std::string::npos) return std::nullopt;
  if (type.name().find("std::__1::") != std::string::npos)
    return AsText(SequenceLayout{2 * sizeof(Address), sizeof(Address), Length::kLibcxxString},
                  bytes);
  // Finding the namespace is slow.
  if (type.bytes() != kLibstdcxxStringBytes && !type.IsInNamespace("__cxx11")) return std::nullopt;
  return AsText(SequenceLayout{0, sizeof(Address)}, bytes);
}

std::optional<SequenceLayout> CxxView(const SourceType& type) {
  return PointerAndLength(
      AnyMemberOf(type, {"_M_str", "_M_array", "__data_", "__data", "__begin_"}),
      AnyMemberOf(type, {"_M_len", "__size_", "__size"}));
}

std::optional<SequenceLayout> CxxSpan(const SourceType& type) {
  const std::optional<Member> pointer = AnyMemberOf(type, {"_M_ptr", "__data_", "__data"});
  std::optional<Member> length = MemberAt(type, {"_M_extent", "_M_extent_value"});
  if (!length) length = AnyMemberOf(type, {"__size_", "__size"});
  if (length) return PointerAndLength(pointer, length);

  // The name ends with the extent, as in "span<int, 3UL>".
  const std::string name = type.name();
  std::string_view digits = std::string_view(name).substr(name.rfind(' ') + 1);
  const std::optional<uint32_t> count =
      ParseNumber<uint32_t>(digits.substr(0, digits.find_first_of("U>")));
  std::optional<SequenceLayout> layout = PointerAndLength(pointer, pointer);
  if (!layout || !count) return std::nullopt;
  layout->length = Length::kFixed;
  layout->fixed_count = *count;
  return layout;
}

// A vector<bool> packs its bits, and lacks these members.
std::optional<SequenceLayout> CxxVector(const SourceType& type) {
  std::optional<SequenceLayout> layout = PointerAndLength(MemberAt(type, {"_M_impl", "_M_start"}),
                                                          MemberAt(type, {"_M_impl", "_M_finish"}));
  if (!layout) layout = PointerAndLength(MemberAt(type, {"__begin_"}), MemberAt(type, {"__end_"}));
  if (!layout || StoredBytesOf(layout->element) == 0) return std::nullopt;
  layout->length = Length::kUpToPointer;
  return layout;
}

std::optional<SequenceLayout> CxxSequence(const SourceType& type) {
  const std::string name = type.name();
  if (name.starts_with("vector<")) return CxxVector(type);
  if (name.starts_with("span<")) return CxxSpan(type);
  if (name.starts_with("initializer_list<")) return CxxView(type);
  if (const uint32_t bytes = CharacterBytesIn(name, "basic_string_view"))
    return AsText(CxxView(type), bytes);
  return CxxString(type);
}

std::optional<SequenceLayout> GoSequence(const SourceType& type) {
  constexpr uint64_t kSliceKind = 23;
  constexpr uint64_t kStringKind = 24;
  const auto up_to_length = [&](std::string_view pointer) {
    return PointerAndLength(MemberAt(type, {pointer}), MemberAt(type, {"len"}));
  };
  if (type.go_kind() == kStringKind) return AsText(up_to_length("str"), 1);
  if (type.go_kind() == kSliceKind) return AsSlice(up_to_length("array"));
  return std::nullopt;
}

std::optional<SequenceLayout> RustVec(const SourceType& type) {
  if (!type.name().starts_with("Vec<")) return std::nullopt;
  const std::optional<Member> buffer = MemberAt(type, {"buf"});
  if (!buffer || !buffer->type.name().starts_with("RawVec<")) return std::nullopt;
  std::optional<SequenceLayout> layout =
      PointerAndLength(FirstPointerIn(type), MemberAt(type, {"len"}));
  if (!layout) return std::nullopt;
  // In newer releases the pointer is one to bytes.
  layout->element = type.FirstTemplateArgument();
  return layout;
}

std::optional<SequenceLayout> RustSequence(const SourceType& type) {
  const std::string name = type.name();
  if (name == "String") {
    const std::optional<Member> vec = MemberAt(type, {"vec"});
    return vec && vec->offset == 0 ? AsText(RustVec(vec->type), 1) : std::nullopt;
  }
  // These are the names of pointers, and a struct of the program's cannot have one of them.
  for (const std::string_view pointer : {"&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"}) {
    if (!name.starts_with(pointer)) continue;
    const std::string_view target = std::string_view(name).substr(pointer.size());
    const std::optional<SequenceLayout> layout =
        PointerAndLength(MemberAt(type, {"data_ptr"}), MemberAt(type, {"length"}));
    if (target.substr(0, target.find_first_of(",>")) == "str") return AsText(layout, 1);
    return target.starts_with('[') ? AsSlice(layout) : std::nullopt;
  }
  return RustVec(type);
}

std::optional<HolderLayout> SmartPointer(const std::optional<Member>& pointer) {
  if (!pointer || !pointer->type.is_pointer()) return std::nullopt;
  return HolderLayout{.presence_offset = pointer->offset,
                      .is_pointer = true,
                      .value = pointer->type.Target(),
                      .nil = "nullptr"};
}

std::optional<HolderLayout> CxxOptional(const SourceType& type) {
  std::optional<Member> flag = MemberAt(type, {"_M_payload", "_M_engaged"});
  std::optional<Member> value = MemberAt(type, {"_M_payload", "_M_payload", "_M_value"});
  if (!flag) {
    flag = MemberAt(type, {"__engaged_"});
    value = MemberAt(type, {"__val_"});
  }
  if (!flag || !value) return std::nullopt;
  return HolderLayout{.presence_offset = flag->offset,
                      .value_offset = value->offset,
                      .value = value->type,
                      .nil = "nullopt"};
}

std::optional<HolderLayout> CxxHolder(const SourceType& type) {
  const std::string name = type.name();
  if (name.starts_with("optional<")) return CxxOptional(type);
  const bool is_unique = name.starts_with("unique_ptr<");
  if (!is_unique && !name.starts_with("shared_ptr<")) return std::nullopt;
  // A pointer to an array does not know its length.
  if (name.find("[]") != std::string::npos) return std::nullopt;
  if (!is_unique) return SmartPointer(AnyMemberOf(type, {"_M_ptr", "__ptr_"}));
  if (!AnyMemberOf(type, {"_M_t", "__ptr_"})) return std::nullopt;
  // The deleter may be a pointer too.
  const std::string held = type.FirstTemplateArgument().name();
  return SmartPointer(FirstPointerIn(type, [&](const SourceType& target) {
    return target.name() == held && !target.is_function();
  }));
}

// An Rc or an Arc points to its counts, which the value follows.
std::optional<HolderLayout> RustHolder(const SourceType& type) {
  const bool is_counted = type.name().starts_with("Rc<") || type.name().starts_with("Arc<");
  if (!is_counted || type.bytes() != sizeof(Address)) return std::nullopt;
  std::optional<HolderLayout> layout = SmartPointer(FirstPointerIn(type));
  if (!layout || !MemberAt(layout->value, {"strong"})) return std::nullopt;
  const std::optional<Member> value = AnyMemberOf(layout->value, {"value", "data"});
  if (!value) return std::nullopt;
  layout->value_offset = value->offset;
  layout->value = value->type;
  return layout;
}

}  // namespace

std::optional<SequenceLayout> SequenceLayoutOf(const SourceType& type) {
  if (!type.is_record()) return std::nullopt;
  if (type.is_of_go()) return GoSequence(type);
  return type.is_of_rust() ? RustSequence(type) : CxxSequence(type);
}

std::optional<HolderLayout> HolderLayoutOf(const SourceType& type) {
  if (!type.is_record() || type.is_of_go()) return std::nullopt;
  return type.is_of_rust() ? RustHolder(type) : CxxHolder(type);
}

std::optional<Member> WrappedMemberOf(const SourceType& type) {
  if (!type.is_record() || !type.name().starts_with("array<")) return std::nullopt;
  const std::optional<Member> array = AnyMemberOf(type, {"_M_elems", "__elems_"});
  return array && array->type.is_array() ? array : std::nullopt;
}

bool IsCxxString(const SourceType& type) { return type.is_record() && CxxString(type); }

uint64_t StoredBytesOf(const SourceType& type) {
  if (!type.is_record() || type.bytes() > 0) return type.bytes();
  if (const std::optional<SequenceLayout> text = CxxString(type))
    return text->length == Length::kLibcxxString ? kLibcxxStringBytes : kLibstdcxxStringBytes;
  std::optional<Dwarf_Die> definition = type.Definition();
  return definition ? NumberOf(*definition, DW_AT_byte_size).value_or(0) : 0;
}

}  // namespace pmud
