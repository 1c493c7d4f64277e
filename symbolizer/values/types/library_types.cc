#include "symbolizer/values/types/library_types.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "expr/compile/operand.h"
#include "symbolizer/values/types/members.h"

namespace pmud {
namespace {

// A struct that may be one of a library's types.
struct LibraryRecord {
  const SourceType& type;
  std::string name;
  std::vector<Member> members;
};

const Member* MemberNamed(const std::vector<Member>& members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &Member::name);
  return found == members.end() ? nullptr : &*found;
}

// Returns nothing unless the record has both members.
std::optional<SequenceLayout> TextLayout(const LibraryRecord& record, std::string_view pointer_name,
                                         std::string_view length_name) {
  const Member* pointer = MemberNamed(record.members, pointer_name);
  const Member* length = MemberNamed(record.members, length_name);
  if (pointer == nullptr || length == nullptr) return std::nullopt;
  return SequenceLayout{pointer->offset, length->offset, StringType()};
}

// As TextLayout, for a slice of numbers. One of unsigned bytes is a buffer.
std::optional<SequenceLayout> SliceLayout(const LibraryRecord& record,
                                          std::string_view pointer_name,
                                          std::string_view length_name) {
  std::optional<SequenceLayout> layout = TextLayout(record, pointer_name, length_name);
  if (!layout) return std::nullopt;
  const std::optional<pb::Field> element =
      MemberNamed(record.members, pointer_name)->type.Target().AsNumber();
  if (!element) return std::nullopt;
  layout->type = *element;
  if (element->kind() == pb::Field::KIND_UNSIGNED && element->bytes() == 1) {
    layout->type.set_kind(pb::Field::KIND_BYTES);
  } else {
    layout->type.set_is_array(true);
  }
  return layout;
}

std::optional<SequenceLayout> CxxStringView(const LibraryRecord& record) {
  if (!record.name.starts_with("basic_string_view<char,")) return std::nullopt;
  if (auto of_libstdcxx = TextLayout(record, "_M_str", "_M_len")) return of_libstdcxx;
  return TextLayout(record, "__data_", "__size_");  // libc++
}

std::optional<SequenceLayout> GoStringOrSlice(const LibraryRecord& record) {
  if (!record.type.has_go_kind()) return std::nullopt;
  if (record.members.size() == 2) return TextLayout(record, "str", "len");
  if (record.members.size() == 3) return SliceLayout(record, "array", "len");
  return std::nullopt;
}

std::optional<SequenceLayout> RustStrOrSlice(const LibraryRecord& record) {
  const std::string& name = record.name;
  if (name == "&str" || name.ends_with(" str") || name.starts_with("alloc::boxed::Box<str"))
    return TextLayout(record, "data_ptr", "length");
  if (name.find('[') != std::string::npos) return SliceLayout(record, "data_ptr", "length");
  return std::nullopt;
}

std::optional<uint64_t> OffsetOfFirstPointer(const SourceType& record, int depth) {
  constexpr int kMaxMemberDepth = 16;
  if (depth == kMaxMemberDepth) return std::nullopt;
  for (const Member& member : MembersOf(record)) {
    if (member.type.is_pointer()) return member.offset;
    if (const std::optional<uint64_t> inner = OffsetOfFirstPointer(member.type, depth + 1))
      return member.offset + *inner;
  }
  return std::nullopt;
}

// A String holds a Vec, whose members are nested differently in each release of Rust.
std::optional<SequenceLayout> RustString(const LibraryRecord& record) {
  const Member* vec = record.name == "String" ? MemberNamed(record.members, "vec") : nullptr;
  if (vec == nullptr) return std::nullopt;
  const std::vector<Member> vec_members = MembersOf(vec->type);
  const Member* length = MemberNamed(vec_members, "len");
  const std::optional<uint64_t> pointer_offset = OffsetOfFirstPointer(vec->type, 0);
  if (length == nullptr || !pointer_offset) return std::nullopt;
  return SequenceLayout{vec->offset + *pointer_offset, vec->offset + length->offset, StringType()};
}

}  // namespace

std::optional<SequenceLayout> SequenceLayoutOf(const SourceType& type) {
  if (!type.is_record()) return std::nullopt;
  const std::string name = type.name();
  // Debug info often only declares std::string, but its layout is part of libstdc++'s ABI.
  if (name.starts_with("basic_string<char,") && type.IsInNamespace("__cxx11"))
    return SequenceLayout{0, sizeof(Address), StringType()};

  const LibraryRecord record{type, name, MembersOf(type)};
  for (const auto recognise : {CxxStringView, GoStringOrSlice, RustStrOrSlice, RustString}) {
    if (std::optional<SequenceLayout> layout = recognise(record)) return layout;
  }
  return std::nullopt;
}

}  // namespace pmud
