#include "symbolizer/values/globals.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/values/types/declarations.h"

namespace pmud {
namespace {

// Returns "name::" for a namespace or a class that has a name, and otherwise nothing.
std::string PartOfQualifier(Dwarf_Die scope) {
  const std::string_view name = TextOf(scope, DW_AT_name);
  const bool qualifies = dwarf_tag(&scope) == DW_TAG_namespace || IsRecord(scope);
  return qualifies && !name.empty() ? std::string(name) + "::" : "";
}

std::string QualifierInside(const std::vector<Dwarf_Die>& enclosing) {
  std::string qualifier;
  for (const Dwarf_Die& scope : enclosing) qualifier.insert(0, PartOfQualifier(scope));
  return qualifier;
}

using VisitGlobal = std::function<void(Dwarf_Die& child, const std::string& qualifier)>;

void ForEachGlobal(Dwarf_Die parent, const std::string& qualifier, int depth,
                   std::set<const void*>& seen, const VisitGlobal& visit) {
  if (depth == kMaxNesting || seen.contains(parent.addr)) return;
  seen.insert(parent.addr);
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

Globals::Globals(const std::vector<Dwarf_Die>& scopes, std::string_view name)
    : name_(name), scopes_(scopes), own_unit_(OriginOf(scopes.back()).cu) {
  ForEachGlobal(scopes.front(), [&](Dwarf_Die& child, const std::string& qualifier) {
    if (dwarf_tag(&child) == DW_TAG_namespace && FlagOf(child, DW_AT_export_symbols))
      parents_of_inline_[qualifier + PartOfQualifier(child)] = qualifier;
    if (dwarf_tag(&child) == DW_TAG_imported_module) directives_.push_back({qualifier, child});
    for (Dwarf_Die& one : DeclaredBy(child)) {
      if (TextOf(one, DW_AT_name) != name) continue;
      if (!IsDeclaredElsewhere(FullDescriptionOf(child))) {
        candidates_.push_back({qualifier, one});
      } else if (!IsFunctionEntry(one)) {
        candidates_.push_back({QualifierInside(ScopesEnclosing(FullDescriptionOf(child))), one});
      }
    }
  });
}

std::vector<std::string> Globals::Names(Dwarf_Die function) {
  std::vector<std::string> names;
  ForEachGlobal(function, [&](Dwarf_Die& die, const std::string&) {
    if (IsVariableEntry(die) && DefinesValue(die)) names.emplace_back(TextOf(die, DW_AT_name));
  });
  return names;
}

bool Globals::DefinesVariable() const {
  return std::ranges::any_of(candidates_, [](const Candidate& candidate) {
    return IsVariableEntry(candidate.entry) && DefinesValue(candidate.entry);
  });
}

std::string Globals::WithoutInline(std::string qualifier) const {
  for (const auto& [inner, parent] : parents_of_inline_) {
    if (qualifier.starts_with(inner)) qualifier.replace(0, inner.size(), parent);
  }
  return qualifier;
}

// `using namespace` makes a name visible in the innermost namespace that contains both the
// directive and the namespace that it names.
void Globals::AddImported(Candidate directive, std::vector<Candidate>& visible) const {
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

// A candidate that `using namespace` makes visible in another namespace is listed there too.
std::vector<Globals::Candidate> Globals::CandidatesSeenFrom(const std::string& qualifier) const {
  std::vector<Candidate> all = candidates_;
  for (const Candidate& directive : directives_) {
    if (qualifier.starts_with(directive.qualifier)) AddImported(directive, all);
  }
  for (const Dwarf_Die& scope : scopes_) {
    ForEachChild(OriginOf(scope), [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_imported_module) AddImported({qualifier, die}, all);
    });
  }
  for (Candidate& one : all) one.qualifier = WithoutInline(one.qualifier);
  return all;
}

Result<std::optional<Dwarf_Die>> Globals::Nearest(const std::vector<Dwarf_Die>& enclosing) const {
  const std::string full_qualifier = QualifierInside(enclosing);
  const std::string own_qualifier = WithoutInline(full_qualifier);
  std::vector<Candidate> found = CandidatesSeenFrom(full_qualifier);

  std::optional<std::string> innermost;
  for (const Candidate& one : found) {
    if (!own_qualifier.starts_with(one.qualifier)) continue;
    if (!innermost || one.qualifier.size() > innermost->size()) innermost = one.qualifier;
  }
  std::erase_if(found, [&](const Candidate& one) {
    return innermost ? one.qualifier != *innermost : !IsVariableEntry(one.entry);
  });
  if (found.empty()) return std::optional<Dwarf_Die>();

  // A function is the answer only if nothing else has the name.
  const Dwarf_Die first = found.front().entry;
  std::erase_if(found, [](const Candidate& one) { return IsFunctionEntry(one.entry); });
  if (found.empty()) return std::optional(first);
  PMUD_ASSIGN(const Dwarf_Die value, OnlyValueAmong(found));
  return std::optional(value);
}

// Several entries may describe one variable. The name is ambiguous only if their full names differ.
Result<Dwarf_Die> Globals::OnlyValueAmong(const std::vector<Candidate>& values) const {
  if (values.size() == 1) return values.front().entry;
  std::map<std::string, std::vector<Dwarf_Die>> by_full_name;
  for (const Candidate& one : values) {
    const std::string qualifier =
        IsVariableEntry(one.entry) ? QualifierOf(one.entry) : one.qualifier;
    by_full_name[qualifier + name_].push_back(one.entry);
  }
  if (by_full_name.size() == 1) return BestOf(by_full_name.begin()->second);
  std::vector<std::string> choices;
  choices.reserve(by_full_name.size());
  for (const auto& [full_name, entries] : by_full_name) choices.push_back(full_name);
  return Fail("\"{}\" is ambiguous here, between {}. Probe a function of the namespace.", name_,
              Several(choices));
}

// Link-time optimisation puts the static variables of several source files in one unit, so one of
// the site's own source file is preferred.
Dwarf_Die Globals::BestOf(const std::vector<Dwarf_Die>& entries) const {
  // The members are in the order of their importance.
  struct Merit {
    bool defines_value;
    bool is_of_own_file;
    bool has_location;
    auto operator<=>(const Merit&) const = default;
  };
  return *std::ranges::max_element(entries, {}, [&](Dwarf_Die die) {
    return Merit{DefinesValue(die), OriginOf(die).cu == own_unit_,
                 dwarf_hasattr(&die, DW_AT_location) != 0};
  });
}

Result<Dwarf_Die> Globals::DefinitionOf(Dwarf_Die variable) const {
  const std::string qualifier = DefinesValue(variable) ? "" : QualifierOf(variable);
  std::vector<Dwarf_Die> entries{variable};
  for (const Candidate& one : candidates_) {
    if (!IsVariableEntry(one.entry)) continue;
    // A declaration's definition has the same full name. A variable that is already defined can
    // only be described further, by an entry that refers to it.
    const bool is_same = DefinesValue(variable) ? OriginOf(one.entry).addr == variable.addr
                                                : QualifierOf(one.entry) == qualifier;
    if (is_same) entries.push_back(one.entry);
  }
  const Dwarf_Die best = BestOf(entries);
  if (DefinesValue(best)) return best;
  return Fail("{}{} is defined in another source file. Probe a function of that file.", qualifier,
              name_);
}

}  // namespace pmud
