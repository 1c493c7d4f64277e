#include "symbolizer/values/types/declarations.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "common/text.h"
#include "symbolizer/dwarf/debug_info.h"

namespace pmud {
namespace {

bool IsVariable(Dwarf_Die die) { return dwarf_tag(&die) == DW_TAG_variable; }
bool IsFunction(Dwarf_Die die) { return dwarf_tag(&die) == DW_TAG_subprogram; }

bool HasValue(Dwarf_Die die) {
  return dwarf_hasattr(&die, DW_AT_declaration) == 0 || dwarf_hasattr(&die, DW_AT_const_value) != 0;
}

// It belongs to the scope of another entry, wherever it stands itself.
bool IsDeclaredElsewhere(Dwarf_Die die) {
  return dwarf_hasattr(&die, DW_AT_specification) != 0 ||
         dwarf_hasattr(&die, DW_AT_abstract_origin) != 0;
}

// With -fdebug-types-section, a type's entry only refers to its description.
Dwarf_Die Described(Dwarf_Die die) { return ReferenceOf(die, DW_AT_signature).value_or(die); }

std::string PartOfQualifier(Dwarf_Die scope) {
  const std::string_view name = TextOf(scope, DW_AT_name);
  const bool counts = dwarf_tag(&scope) == DW_TAG_namespace || IsRecord(scope);
  return counts && !name.empty() ? std::string(name) + "::" : "";
}

std::string QualifierInside(const std::vector<Dwarf_Die>& enclosing) {
  std::string qualifier;
  for (const Dwarf_Die& scope : enclosing) qualifier.insert(0, PartOfQualifier(scope));
  return qualifier;
}

using VisitGlobal = std::function<void(Dwarf_Die& child, const std::string& qualifier)>;

void ForEachGlobal(Dwarf_Die parent, const std::string& qualifier, int depth,
                   std::set<const void*>& seen, const VisitGlobal& visit) {
  if (depth == kMaxNesting || !seen.insert(parent.addr).second) return;
  ForEachChild(parent, [&](Dwarf_Die& die) {
    visit(die, qualifier);
    if (dwarf_tag(&die) == DW_TAG_namespace) {
      ForEachGlobal(die, qualifier + PartOfQualifier(die), depth + 1, seen, visit);
    } else if (dwarf_tag(&die) == DW_TAG_imported_unit) {
      const Dwarf_Die shared = ReferenceOf(die, DW_AT_import).value_or(die);
      ForEachGlobal(shared, qualifier, depth + 1, seen, visit);
    }
  });
}

// After link-time optimisation, a function's code and its source have different units.
void ForEachGlobal(Dwarf_Die function, const VisitGlobal& visit) {
  std::set<const void*> seen;
  for (Dwarf_Die inside : {function, OriginOf(function)}) {
    Dwarf_Die unit;
    if (dwarf_diecu(&inside, &unit, nullptr, nullptr) != nullptr)
      ForEachGlobal(unit, "", 0, seen, visit);
  }
}

}  // namespace

std::vector<Dwarf_Die> DeclaredBy(Dwarf_Die child) {
  if (dwarf_tag(&child) == DW_TAG_imported_declaration)
    child = ReferenceOf(child, DW_AT_import).value_or(child);
  std::vector<Dwarf_Die> declared;
  switch (dwarf_tag(&child)) {
    case DW_TAG_enumeration_type:
      child = Described(child);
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
  ForEachChild(Described(scope), [&](Dwarf_Die& child) {
    for (Dwarf_Die& one : DeclaredBy(child)) {
      if (!found && !IsFunction(one) && TextOf(one, DW_AT_name) == name) found = one;
    }
  });
  return found;
}

std::vector<Dwarf_Die> ScopesEnclosing(Dwarf_Die die) {
  std::vector<Dwarf_Die> enclosing;
  while (enclosing.size() < kMaxNesting) {
    die = OriginOf(die);
    die = ReferenceOf(die, DW_AT_specification).value_or(die);
    Dwarf_Die* scopes = nullptr;
    const int count = dwarf_getscopes_die(&die, &scopes);
    if (count <= 0) break;
    const std::unique_ptr<Dwarf_Die, decltype(&std::free)> owner(scopes, std::free);
    // A lambda lies in the definition of a function, which may stand outside its class.
    Dwarf_Die* const end = scopes + count;
    Dwarf_Die* const moved = std::find_if(scopes + 1, end, IsDeclaredElsewhere);
    enclosing.insert(enclosing.end(), scopes + 1, moved);
    if (moved == end) break;
    die = enclosing.emplace_back(*moved);
  }
  return enclosing;
}

bool NeedsNoFrame(Dwarf_Die value) {
  if (dwarf_tag(&value) == DW_TAG_formal_parameter) return false;
  if (!IsVariable(value) || !HasValue(value) || FlagOf(value, DW_AT_external)) return true;
  Dwarf_Attribute attribute;
  if (dwarf_attr(&value, DW_AT_location, &attribute) == nullptr)
    return dwarf_hasattr_integrate(&value, DW_AT_const_value) != 0;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  return dwarf_getlocation(&attribute, &ops, &count) == 0 && count == 1 &&
         (ops->atom == DW_OP_addr || ops->atom == DW_OP_addrx);
}

Globals::Globals(const std::vector<Dwarf_Die>& scopes, std::string_view name)
    : name_(name), scopes_(scopes), own_unit_(OriginOf(scopes.back()).cu) {
  ForEachGlobal(scopes.front(), [&](Dwarf_Die& child, const std::string& qualifier) {
    if (dwarf_tag(&child) == DW_TAG_namespace && FlagOf(child, DW_AT_export_symbols))
      parents_of_inline_[qualifier + PartOfQualifier(child)] = qualifier;
    if (dwarf_tag(&child) == DW_TAG_imported_module) directives_.push_back({qualifier, child});
    for (Dwarf_Die& one : DeclaredBy(child)) {
      if (TextOf(one, DW_AT_name) != name) continue;
      if (!IsDeclaredElsewhere(Described(child))) {
        candidates_.push_back({qualifier, one});
      } else if (!IsFunction(one)) {
        candidates_.push_back({QualifierInside(ScopesEnclosing(Described(child))), one});
      }
    }
  });
}

std::vector<std::string> Globals::Names(Dwarf_Die function) {
  std::vector<std::string> names;
  ForEachGlobal(function, [&](Dwarf_Die& die, const std::string&) {
    if (IsVariable(die) && HasValue(die)) names.emplace_back(TextOf(die, DW_AT_name));
  });
  return names;
}

bool Globals::DefinesVariable() const {
  return std::ranges::any_of(candidates_, [](const Candidate& candidate) {
    return IsVariable(candidate.entry) && HasValue(candidate.entry);
  });
}

std::string Globals::WithoutInline(std::string qualifier) const {
  for (const auto& [inner, parent] : parents_of_inline_) {
    if (qualifier.starts_with(inner)) qualifier.replace(0, inner.size(), parent);
  }
  return qualifier;
}

// `using namespace` makes a name visible in the innermost namespace that is around both.
void Globals::AddBrought(Candidate directive, std::vector<Candidate>& visible) const {
  const std::optional<Dwarf_Die> used = ReferenceOf(directive.entry, DW_AT_import);
  const std::string last_part = used ? PartOfQualifier(*used) : "";
  const auto may_be_in_it = [&](const Candidate& one) {
    return one.qualifier.find(last_part) != std::string::npos;
  };
  if (last_part.empty() || std::ranges::none_of(candidates_, may_be_in_it)) return;

  std::vector<Dwarf_Die> outer = ScopesEnclosing(*used);
  const std::string inside = WithoutInline(QualifierInside(outer) + last_part);
  while (!directive.qualifier.starts_with(QualifierInside(outer))) outer.erase(outer.begin());
  for (const Candidate& one : candidates_) {
    if (WithoutInline(one.qualifier) == inside)
      visible.push_back({QualifierInside(outer), one.entry});
  }
}

Result<std::optional<Dwarf_Die>> Globals::Nearest(const std::vector<Dwarf_Die>& enclosing) const {
  const std::string full_around = QualifierInside(enclosing);
  std::vector<Candidate> all = candidates_;
  for (const Candidate& directive : directives_) {
    if (full_around.starts_with(directive.qualifier)) AddBrought(directive, all);
  }
  for (const Dwarf_Die& scope : scopes_) {
    ForEachChild(OriginOf(scope), [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_imported_module) AddBrought({full_around, die}, all);
    });
  }
  for (Candidate& one : all) one.qualifier = WithoutInline(one.qualifier);
  const std::string around = WithoutInline(full_around);

  std::optional<std::string> nearest;
  for (const Candidate& one : all) {
    if (around.starts_with(one.qualifier) && (!nearest || one.qualifier > *nearest))
      nearest = one.qualifier;
  }
  std::erase_if(all, [&](const Candidate& one) {
    return nearest ? one.qualifier != *nearest : !IsVariable(one.entry);
  });
  if (all.empty()) return std::optional<Dwarf_Die>();
  const Dwarf_Die first = all[0].entry;
  std::erase_if(all, [](const Candidate& one) { return IsFunction(one.entry); });
  if (all.size() <= 1) return std::optional(all.empty() ? first : all[0].entry);

  std::map<std::string, std::vector<Dwarf_Die>> by_full_name;
  for (const Candidate& one : all) {
    const std::string qualifier = IsVariable(one.entry) ? QualifierOf(one.entry) : one.qualifier;
    by_full_name[qualifier + name_].push_back(one.entry);
  }
  if (by_full_name.size() == 1) return std::optional(BestOf(by_full_name.begin()->second));
  std::vector<std::string> choices;
  choices.reserve(by_full_name.size());
  for (const auto& [full_name, entries] : by_full_name) choices.push_back(full_name);
  return Fail("\"{}\" is ambiguous here, between {}. Probe a function of the namespace.", name_,
              Several(choices));
}

// Link-time optimisation puts the static variables of several source files in one unit.
Dwarf_Die Globals::BestOf(const std::vector<Dwarf_Die>& entries) const {
  return *std::ranges::max_element(entries, {}, [&](Dwarf_Die die) {
    return std::tuple(HasValue(die), OriginOf(die).cu == own_unit_,
                      dwarf_hasattr(&die, DW_AT_location));
  });
}

Result<Dwarf_Die> Globals::DefinitionOf(Dwarf_Die variable) const {
  const std::string qualifier = HasValue(variable) ? "" : QualifierOf(variable);
  std::vector<Dwarf_Die> entries{variable};
  for (const Candidate& one : candidates_) {
    if (!IsVariable(one.entry)) continue;
    // One that has a value of its own can only be described further, by a copy.
    const bool is_same = HasValue(variable) ? OriginOf(one.entry).addr == variable.addr
                                            : QualifierOf(one.entry) == qualifier;
    if (is_same) entries.push_back(one.entry);
  }
  const Dwarf_Die best = BestOf(entries);
  if (HasValue(best)) return best;
  return Fail("{}{} is defined in another source file. Probe a function of that file.", qualifier,
              name_);
}

}  // namespace pmud
