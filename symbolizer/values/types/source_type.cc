#include "symbolizer/values/types/source_type.h"

#include <algorithm>
#include <array>
#include <vector>

#include "abi/op_arithmetic.h"
#include "common/limits.h"
#include "expr/compile/operand.h"

namespace pmud {
namespace {

using Field = pb::Field;

constexpr int kMaxEnumerators = 4096;

constexpr unsigned kGoKindAttribute = DW_AT_lo_user + 0x900;

// These languages are newer than elfutils 0.188.
constexpr int kCxx17 = 0x2a;
constexpr int kCxx20 = 0x2b;
constexpr int kC17 = 0x2c;
constexpr int kFortran18 = 0x2d;
constexpr int kAda2005 = 0x2e;
constexpr int kAda2012 = 0x2f;

int LanguageOf(Dwarf_Die& die) {
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) == nullptr ? -1 : dwarf_srclang(&unit);
}

void AddEnumerators(Dwarf_Die& die, Field& type) {
  const uint8_t spare_bits = 64 - 8 * type.bytes();
  const bool is_signed = type.kind() == Field::KIND_SIGNED;
  ForEachChild(die, [&](Dwarf_Die& child) {
    const std::optional<Dwarf_Word> value = NumberOf(child, DW_AT_const_value);
    if (!value || type.enumerators_size() == kMaxEnumerators) return;
    pb::Enumerator& enumerator = *type.add_enumerators();
    enumerator.set_name(std::string(TextOf(child, DW_AT_name).substr(0, kMaxNameBytes)));
    enumerator.set_value(static_cast<int64_t>(pmud_cut_to_width(*value, spare_bits, is_signed)));
  });
}

// Returns nothing for an encoding that pmud cannot show, such as that of a complex number.
std::optional<Field::Kind> KindOfEncoding(Dwarf_Word encoding, uint64_t bytes) {
  switch (encoding) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
      return Field::KIND_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
      return Field::KIND_UNSIGNED;
    case DW_ATE_boolean:
      return Field::KIND_BOOL;
    case DW_ATE_float:
      if (bytes < sizeof(float)) return std::nullopt;
      return Field::KIND_FLOAT;
    default:
      return std::nullopt;
  }
}

}  // namespace

SourceType SourceType::Of(Dwarf_Die owner, DebugInfo& info) {
  SourceType outer;
  outer.info_ = &info;
  outer.users_language_ = LanguageOf(owner);
  return outer.TypeOf(owner);
}

SourceType SourceType::Itself(Dwarf_Die record, DebugInfo& info) {
  SourceType type = Of(record, info);
  type.die_ = FullDescriptionOf(record);
  return type;
}

SourceType SourceType::TypeOf(Dwarf_Die owner) const {
  SourceType type = *this;
  type.die_.reset();
  type.wide_character_bytes_ = 0;
  type.is_go_error_ = false;
  std::optional<Dwarf_Die> declared = TypeEntryOf(owner);
  Dwarf_Die peeled;
  if (!declared || dwarf_peel_type(&*declared, &peeled) != 0) return type;
  type.die_ = FullDescriptionOf(peeled);
  type.NoteNames(*declared);
  return type;
}

void SourceType::NoteNames(Dwarf_Die declared) {
  constexpr int kMaxTypedefs = 16;
  for (int i = 0; i < kMaxTypedefs; ++i) {
    const std::string_view own = TextOf(declared, DW_AT_name);
    if (own == "error" && is_of_go()) is_go_error_ = true;
    if (CharacterBytesOf(own) > 1 && !is_of_rust() && tag() == DW_TAG_base_type &&
        (bytes() == 2 || bytes() == 4))
      wide_character_bytes_ = bytes();
    const std::optional<Dwarf_Die> next = ReferenceOf(declared, DW_AT_type);
    if (declared.addr == die_->addr || !next) return;
    declared = *next;
  }
}

uint32_t CharacterBytesOf(std::string_view type_name) {
  if (type_name == "char" || type_name == "char8_t") return 1;
  if (type_name == "char16_t") return 2;
  return type_name == "wchar_t" || type_name == "char32_t" ? 4 : 0;
}

SourceType SourceType::FirstTemplateArgument() const {
  std::optional<SourceType> first;
  ForEachChild(Definition().value_or(Dwarf_Die()), [&](Dwarf_Die& child) {
    if (!first && dwarf_tag(&child) == DW_TAG_template_type_parameter) first = TypeOf(child);
  });
  return first.value_or(SourceType());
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

bool SourceType::is_of_c_or_cxx() const {
  const auto languages = std::to_array<int>(
      {DW_LANG_C89, DW_LANG_C, DW_LANG_C99, DW_LANG_C11, kC17, DW_LANG_C_plus_plus,
       DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14, kCxx17, kCxx20});
  return std::ranges::count(languages, language()) > 0;
}

std::optional<uint64_t> SourceType::go_kind() const {
  return die_ ? NumberOf(*die_, kGoKindAttribute) : std::nullopt;
}

uint64_t SourceType::encoding() const {
  return tag() == DW_TAG_base_type ? NumberOf(*die_, DW_AT_encoding).value_or(0) : 0;
}

uint64_t SourceType::alignment() const {
  if (!die_) return 0;
  return NumberOf(*die_, DW_AT_alignment).value_or(is_record() || is_array() ? 0 : bytes());
}

std::optional<Field> SourceType::AsWideNumber() const {
  constexpr uint32_t kWideBytes = 16;
  if (bytes() != kWideBytes) return std::nullopt;
  if (encoding() == DW_ATE_signed) return ScalarType(Field::KIND_SIGNED, kWideBytes);
  if (encoding() == DW_ATE_unsigned) return ScalarType(Field::KIND_UNSIGNED, kWideBytes);
  return std::nullopt;
}

int SourceType::tag() const { return die_ ? dwarf_tag(&*die_) : 0; }
bool SourceType::is_record() const { return die_ && IsRecord(*die_); }

bool SourceType::is_reference() const {
  // Rust describes a reference as a pointer whose name begins with &.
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
  if (is_address()) return sizeof(Address);
  Dwarf_Word size = 0;
  if (!die_ || dwarf_aggregate_size(&*die_, &size) != 0) return 0;
  return size;
}

SourceType SourceType::Target() const { return die_ ? TypeOf(*die_) : SourceType(); }

bool SourceType::has_one_dimension() const {
  int dimensions = 0;
  if (die_) ForEachChild(*die_, [&](Dwarf_Die&) { ++dimensions; });
  return dimensions == 1;
}

std::optional<Field> SourceType::AsNumber() const {
  const uint64_t size = bytes();
  if (size == 0 || size > sizeof(uint64_t)) return std::nullopt;
  if (is_address()) return ScalarType(Field::KIND_HEX);
  if (tag() != DW_TAG_base_type && tag() != DW_TAG_enumeration_type) return std::nullopt;
  std::optional<Dwarf_Word> encoding = NumberOf(*die_, DW_AT_encoding);
  // An enum may have only the encoding of its underlying type.
  const SourceType underlying = Target();
  if (!encoding && underlying.die_) encoding = NumberOf(*underlying.die_, DW_AT_encoding);
  const std::optional<Field::Kind> kind = KindOfEncoding(encoding.value_or(DW_ATE_signed), size);
  if (!kind) return std::nullopt;

  Field type = ScalarType(*kind, size);
  if (tag() == DW_TAG_enumeration_type) AddEnumerators(*die_, type);
  return type;
}

std::optional<Dwarf_Die> SourceType::Definition() const {
  if (is_record() && dwarf_hasattr(&*die_, DW_AT_declaration) != 0)
    return info_->DefinitionOf(*die_);
  return die_;
}

bool SourceType::IsInNamespace(std::string_view wanted) const {
  std::vector<Dwarf_Die> parents = ParentsOf(*die_);
  return !parents.empty() && TextOf(parents.front(), DW_AT_name) == wanted;
}

}  // namespace pmud
