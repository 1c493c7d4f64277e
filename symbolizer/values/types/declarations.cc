#include "symbolizer/values/types/declarations.h"

#include <algorithm>

namespace pmud {

bool DefinesValue(Dwarf_Die die) {
  return dwarf_hasattr(&die, DW_AT_declaration) == 0 || dwarf_hasattr(&die, DW_AT_const_value) != 0;
}

bool IsDeclaredElsewhere(Dwarf_Die die) {
  return dwarf_hasattr(&die, DW_AT_specification) != 0 ||
         dwarf_hasattr(&die, DW_AT_abstract_origin) != 0;
}

std::vector<Dwarf_Die> DeclaredBy(Dwarf_Die child) {
  if (dwarf_tag(&child) == DW_TAG_imported_declaration)
    child = ReferenceOf(child, DW_AT_import).value_or(child);
  std::vector<Dwarf_Die> declared;
  switch (dwarf_tag(&child)) {
    case DW_TAG_enumeration_type:
      child = FullDescriptionOf(child);
      if (!FlagOf(child, DW_AT_enum_class))
        ForEachChild(child, [&](Dwarf_Die& one) { declared.push_back(one); });
      return declared;
    case DW_TAG_variable:
    case DW_TAG_member:
    case DW_TAG_enumerator:
    case DW_TAG_template_value_parameter:
    case DW_TAG_subprogram:
      return {child};
    default:
      return {};
  }
}

std::optional<Dwarf_Die> ValueDeclaredIn(Dwarf_Die scope, std::string_view name) {
  std::optional<Dwarf_Die> found;
  ForEachChild(FullDescriptionOf(scope), [&](Dwarf_Die& child) {
    for (Dwarf_Die& one : DeclaredBy(child)) {
      if (!found && !IsFunctionEntry(one) && TextOf(one, DW_AT_name) == name) found = one;
    }
  });
  return found;
}

std::vector<Dwarf_Die> ScopesEnclosing(Dwarf_Die die) {
  std::vector<Dwarf_Die> enclosing;
  while (enclosing.size() < kMaxNesting) {
    die = OriginOf(die);
    die = ReferenceOf(die, DW_AT_specification).value_or(die);
    const std::vector<Dwarf_Die> parents = ParentsOf(die);
    // A lambda lies in the definition of a function, which may stand outside its class. The search
    // then goes on from where that function was declared.
    const auto moved = std::find_if(parents.begin(), parents.end(), IsDeclaredElsewhere);
    enclosing.insert(enclosing.end(), parents.begin(), moved);
    if (moved == parents.end()) break;
    die = *moved;
    enclosing.push_back(die);
  }
  return enclosing;
}

bool NeedsNoFrame(Dwarf_Die value) {
  if (dwarf_tag(&value) == DW_TAG_formal_parameter) return false;
  if (!IsVariableEntry(value) || !DefinesValue(value) || FlagOf(value, DW_AT_external)) return true;
  Dwarf_Attribute attribute;
  if (dwarf_attr(&value, DW_AT_location, &attribute) == nullptr)
    return dwarf_hasattr_integrate(&value, DW_AT_const_value) != 0;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1) return false;
  return ops->atom == DW_OP_addr || ops->atom == DW_OP_addrx;
}

}  // namespace pmud
