#include "symbolizer/values/types/source_type.h"

#include <cstdlib>
#include <memory>

#include "abi/op_arithmetic.h"
#include "common/limits.h"
#include "expr/compile/operand.h"

namespace pmud {
namespace {

using Field = pb::Field;

constexpr int kMaxEnumerators = 4096;

constexpr unsigned kGoKindAttribute = DW_AT_lo_user + 0x900;

// These languages are newer than elfutils 0.188.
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
  type.die_ = ReferenceOf(record, DW_AT_signature).value_or(record);
  return type;
}

SourceType SourceType::TypeOf(Dwarf_Die owner) const {
  SourceType type = *this;
  type.die_.reset();
  Dwarf_Attribute attribute;
  Dwarf_Die die;
  if (dwarf_formref_die(dwarf_attr_integrate(&owner, DW_AT_type, &attribute), &die) == nullptr)
    return type;
  if (dwarf_peel_type(&die, &die) != 0) return type;
  type.die_ = ReferenceOf(die, DW_AT_signature).value_or(die);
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

bool SourceType::has_go_kind() const {
  return die_ && dwarf_hasattr(&*die_, kGoKindAttribute) != 0;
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
  if (is_pointer() || is_reference()) return sizeof(Address);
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
  if (is_pointer() || is_reference()) return ScalarType(Field::KIND_HEX);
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
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(&*die_, &scopes);
  const std::unique_ptr<Dwarf_Die, decltype(&std::free)> owner(count > 0 ? scopes : nullptr,
                                                               std::free);
  return count > 1 && TextOf(scopes[1], DW_AT_name) == wanted;
}

}  // namespace pmud
