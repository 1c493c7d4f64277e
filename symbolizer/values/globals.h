// Finds which global of a source file a name means at a site, by the rules of C++ for namespaces,
// inline namespaces and `using`. The errors are whole sentences without a position.
//
//   const Globals globals(site.scopes, "count");
//   PMUD_ASSIGN(const std::optional<Dwarf_Die> found, globals.Nearest(ScopesEnclosing(function)));
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "symbolizer/dwarf/dies.h"

namespace pmud {

// Everything that has one name in the namespaces of a source file.
class Globals {
 public:
  // `scopes` are those of a site, and must not be empty.
  Globals(const std::vector<Dwarf_Die>& scopes, std::string_view name);

  // Returns the names of all the variables that the function's source file defines.
  static std::vector<std::string> Names(Dwarf_Die function);

  bool DefinesVariable() const;

  // Returns the entry in the innermost namespace among `enclosing` that has the name. If none has
  // it, a variable of any other namespace will do. The entry may be only a declaration.
  Result<std::optional<Dwarf_Die>> Nearest(const std::vector<Dwarf_Die>& enclosing) const;

  // Given a variable's entry that has no location, returns the one that has, if any does.
  Result<Dwarf_Die> DefinitionOf(Dwarf_Die variable) const;

 private:
  struct Candidate {
    std::string qualifier;  // such as "outer::inner::"
    Dwarf_Die entry;
  };

  // The names of an inline namespace count as its parent's.
  std::string WithoutInline(std::string qualifier) const;
  void AddImported(Candidate directive, std::vector<Candidate>& visible) const;
  std::vector<Candidate> CandidatesSeenFrom(const std::string& qualifier) const;
  Result<Dwarf_Die> OnlyValueAmong(const std::vector<Candidate>& values) const;
  Dwarf_Die BestOf(const std::vector<Dwarf_Die>& entries) const;

  std::string name_;
  std::vector<Dwarf_Die> scopes_;
  Dwarf_CU* own_unit_ = nullptr;
  std::vector<Candidate> candidates_;
  std::vector<Candidate> directives_;  // each `using namespace`
  // This maps qualifiers, not entries, since dwz splits a namespace into several entries. Inner
  // namespaces come first.
  std::map<std::string, std::string, std::greater<>> parents_of_inline_;
};

}  // namespace pmud
