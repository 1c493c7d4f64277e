// Finds the entry of the debug info that a name stands for. More than variables have names: an
// enumerator, a template's parameter or a using-declaration hides a variable that is further out.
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

// The variables, constants and functions that one child of a scope declares there.
std::vector<Dwarf_Die> DeclaredBy(Dwarf_Die child);

// The variable or constant of that name that a block, a function or a class declares itself.
std::optional<Dwarf_Die> ValueDeclaredIn(Dwarf_Die scope, std::string_view name);

// The classes, functions, blocks and namespaces around an entry in the source, innermost first.
std::vector<Dwarf_Die> ScopesEnclosing(Dwarf_Die die);

// Whether it can be read without a frame of the function that declares it.
bool NeedsNoFrame(Dwarf_Die value);

// All that has one name in the namespaces of a source file.
class Globals {
 public:
  // `scopes` are those of a site, and not empty.
  Globals(const std::vector<Dwarf_Die>& scopes, std::string_view name);

  // Those of all the variables that the file defines.
  static std::vector<std::string> Names(Dwarf_Die function);

  bool DefinesVariable() const;

  // That of the innermost namespace among `enclosing`, or else the only variable. It may be a mere
  // declaration. The error is whole sentences.
  Result<std::optional<Dwarf_Die>> Nearest(const std::vector<Dwarf_Die>& enclosing) const;

  // For an entry without a place, the one that has it, if any does. The error is whole sentences.
  Result<Dwarf_Die> DefinitionOf(Dwarf_Die variable) const;

 private:
  struct Candidate {
    std::string qualifier;  // "outer::inner::"
    Dwarf_Die entry;
  };

  // The names of an inline namespace count as its parent's.
  std::string WithoutInline(std::string qualifier) const;
  void AddBrought(Candidate directive, std::vector<Candidate>& visible) const;
  Dwarf_Die BestOf(const std::vector<Dwarf_Die>& entries) const;

  std::string name_;
  std::vector<Dwarf_Die> scopes_;
  Dwarf_CU* own_unit_ = nullptr;
  std::vector<Candidate> candidates_;
  std::vector<Candidate> directives_;  // each `using namespace`
  // Namespaces go by qualifier, since dwz splits one into several entries. Inner ones come first.
  std::map<std::string, std::string, std::greater<>> parents_of_inline_;
};

}  // namespace pmud
