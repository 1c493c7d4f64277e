#include "symbolizer/values/types/source_type.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "common/limits.h"
#include "symbolizer/values/types/members.h"

namespace pmud {
namespace {

using Field = pb::Field;

constexpr int kMaxMemberDepth = 16;
constexpr int kMaxTypeEnumerators = 4096;

// Languages that are newer than elfutils 0.188.
constexpr int kFortran18 = 0x2d;
constexpr int kAda2005 = 0x2e;
constexpr int kAda2012 = 0x2f;

int LanguageOf(Dwarf_Die& die) {
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) == nullptr ? -1 : dwarf_srclang(&unit);
}

void AddEnumerators(Dwarf_Die& die, Field& type) {
  const uint32_t spare = 64 - 8 * type.bytes();
  ForEachChild(die, [&](Dwarf_Die& child) {
    const std::optional<Dwarf_Word> value = NumberOf(child, DW_AT_const_value);
    if (!value || type.enumerators_size() == kMaxTypeEnumerators) return;
    const uint64_t raised = *value << spare;
    pb::Enumerator& enumerator = *type.add_enumerators();
    enumerator.set_name(std::string(TextOf(child, DW_AT_name).substr(0, kMaxNameBytes)));
    enumerator.set_value(type.kind() == Field::KIND_SIGNED ? static_cast<int64_t>(raised) >> spare
                                                           : static_cast<int64_t>(raised >> spare));
  });
}

const Member* Named(const std::vector<Member>& members, std::string_view name) {
  const auto found = std::find_if(members.begin(), members.end(),
                                  [name](const Member& member) { return member.name == name; });
  return found == members.end() ? nullptr : &*found;
}

std::optional<Member> FirstPointerIn(const SourceType& record, int depth) {
  if (depth == kMaxMemberDepth) return std::nullopt;
  for (const Member& member : MembersOf(record)) {
    if (member.type.is_pointer()) return member;
    if (std::optional<Member> inner = FirstPointerIn(member.type, depth + 1)) {
      inner->offset += member.offset;
      return inner;
    }
  }
  return std::nullopt;
}

}  // namespace

Field NumberType(Field::Kind kind, uint32_t bytes) {
  Field type;
  type.set_kind(kind);
  type.set_bytes(bytes);
  return type;
}

SourceType SourceType::Of(Dwarf_Die owner, DebugInfo& info) {
  SourceType outer;
  outer.info_ = &info;
  outer.users_language_ = LanguageOf(owner);
  return outer.TypeOf(owner);
}

SourceType SourceType::Itself(Dwarf_Die record, DebugInfo& info) {
  SourceType type = Of(record, info);
  type.die_ = ReferenceOf(record, DW_AT_signature).value_or(record);
  return type;
}

SourceType SourceType::TypeOf(Dwarf_Die owner) const {
  SourceType type = *this;
  type.die_.reset();
  Dwarf_Attribute attribute;
  Dwarf_Die die;
  if (dwarf_formref_die(dwarf_attr_integrate(&owner, DW_AT_type, &attribute), &die) != nullptr &&
      dwarf_peel_type(&die, &die) == 0) {
    type.die_ = ReferenceOf(die, DW_AT_signature).value_or(die);
  }
  return type;
}

int SourceType::language() const {
  const int own = die_ ? LanguageOf(*die_) : -1;
  return own > 0 ? own : users_language_;
}

bool SourceType::is_of_c_family() const {
  return !counts_from_one() && language() != DW_LANG_Go && language() != DW_LANG_Rust &&
         language() != DW_LANG_D;
}

bool SourceType::is_of_fortran() const {
  const int own = language();
  return own == DW_LANG_Fortran77 || own == DW_LANG_Fortran90 || own == DW_LANG_Fortran95 ||
         own == DW_LANG_Fortran03 || own == DW_LANG_Fortran08 || own == kFortran18;
}

bool SourceType::counts_from_one() const {
  const int own = language();
  Dwarf_Sword first = 0;
  if (dwarf_default_lower_bound(own, &first) == 0) return first == 1;
  return own == kFortran18 || own == kAda2005 || own == kAda2012;
}

int SourceType::tag() const { return die_ ? dwarf_tag(&*die_) : 0; }
bool SourceType::is_record() const { return die_ && IsRecord(*die_); }

bool SourceType::is_reference() const {
  return tag() == DW_TAG_reference_type || tag() == DW_TAG_rvalue_reference_type ||
         (is_pointer() && name().starts_with('&'));
}

bool SourceType::is_char() const {
  return tag() == DW_TAG_base_type && name() == "char" && bytes() == 1;
}

std::string SourceType::name() const {
  return die_ ? std::string(TextOf(*die_, DW_AT_name)) : "void";
}

uint64_t SourceType::bytes() const {
  if (is_pointer() || is_reference()) return sizeof(Address);
  Dwarf_Word size = 0;
  return die_ && dwarf_aggregate_size(&*die_, &size) == 0 ? size : 0;
}

SourceType SourceType::Target() const { return die_ ? TypeOf(*die_) : SourceType(); }

bool SourceType::has_one_dimension() const {
  int dimensions = 0;
  if (die_) ForEachChild(*die_, [&](Dwarf_Die&) { ++dimensions; });
  return dimensions == 1;
}

std::optional<Field> SourceType::AsNumber() const {
  const uint64_t size = bytes();
  if (size - 1 >= sizeof(uint64_t)) return std::nullopt;
  if (is_pointer() || is_reference()) return NumberType(Field::KIND_HEX);
  if (tag() != DW_TAG_base_type && tag() != DW_TAG_enumeration_type) return std::nullopt;
  std::optional<Dwarf_Word> encoding = NumberOf(*die_, DW_AT_encoding);
  if (SourceType underlying = Target(); !encoding && underlying.die_)
    encoding = NumberOf(*underlying.die_, DW_AT_encoding);

  Field type = NumberType(Field::KIND_UNSIGNED, size);
  switch (encoding.value_or(DW_ATE_signed)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
      type.set_kind(Field::KIND_SIGNED);
      break;
    case DW_ATE_boolean:
      type.set_kind(Field::KIND_BOOL);
      break;
    case DW_ATE_float:
      if (size < sizeof(float)) return std::nullopt;
      type.set_kind(Field::KIND_FLOAT);
      break;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
      break;
    default:
      return std::nullopt;
  }
  if (tag() == DW_TAG_enumeration_type) AddEnumerators(*die_, type);
  return type;
}

std::optional<Dwarf_Die> SourceType::Definition() const {
  if (is_record() && dwarf_hasattr(&*die_, DW_AT_declaration) != 0)
    return info_->DefinitionOf(*die_);
  return die_;
}

bool SourceType::IsInNamespace(std::string_view wanted) const {
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(&*die_, &scopes);
  const std::unique_ptr<Dwarf_Die, decltype(&std::free)> owner(count > 0 ? scopes : nullptr,
                                                               std::free);
  return count > 1 && TextOf(scopes[1], DW_AT_name) == wanted;
}

std::optional<SourceType::Sequence> SourceType::AsSequence() const {
  if (!is_record()) return std::nullopt;
  const std::string own_name = name();
  const Field text = NumberType(Field::KIND_STRING, 1);
  // Programs often only declare this one, and its layout is part of libstdc++'s ABI.
  if (own_name.starts_with("basic_string<char,") && IsInNamespace("__cxx11"))
    return Sequence{0, sizeof(Address), text};

  const std::vector<Member> members = MembersOf(*this);
  struct Layout {
    const char* pointer;
    const char* length;
    bool is_it;
    bool is_text;
  };
  const bool is_view = own_name.starts_with("basic_string_view<char,");
  const bool is_str = own_name.ends_with(" str") || own_name == "&str" ||
                      own_name.starts_with("alloc::boxed::Box<str");
  const bool is_go = dwarf_hasattr(&*die_, DW_AT_lo_user + 0x900) != 0;  // DW_AT_go_kind
  for (const Layout& layout :
       {Layout{"_M_str", "_M_len", is_view, true},
        {"__data_", "__size_", is_view, true},
        {"str", "len", is_go && members.size() == 2, true},
        {"array", "len", is_go && members.size() == 3, false},
        {"data_ptr", "length", is_str || own_name.find('[') != std::string::npos, is_str}}) {
    const Member* pointer = Named(members, layout.pointer);
    const Member* length = Named(members, layout.length);
    if (!layout.is_it || pointer == nullptr || length == nullptr) continue;
    std::optional<Field> type = layout.is_text ? text : pointer->type.Target().AsNumber();
    if (!type) return std::nullopt;
    if (type->kind() == Field::KIND_UNSIGNED && type->bytes() == 1)
      type->set_kind(Field::KIND_BYTES);
    type->set_is_array(type->kind() != Field::KIND_STRING && type->kind() != Field::KIND_BYTES);
    return Sequence{pointer->offset, length->offset, *type};
  }

  // Rust's String has a Vec, whose parts each release arranges anew.
  const Member* vec = own_name == "String" ? Named(members, "vec") : nullptr;
  if (vec == nullptr) return std::nullopt;
  const std::vector<Member> parts = MembersOf(vec->type);
  const Member* length = Named(parts, "len");
  const std::optional<Member> pointer = FirstPointerIn(vec->type, 0);
  if (length == nullptr || !pointer) return std::nullopt;
  return Sequence{vec->offset + pointer->offset, vec->offset + length->offset, text};
}

}  // namespace pmud
