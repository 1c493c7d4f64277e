// What the entries of the debug info declare, and in which scopes.
//
// More than variables have names. An enumerator, a template's parameter or a using-declaration
// hides a variable that is further out, so a search for a name must see those too.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "symbolizer/dwarf/dies.h"

namespace pmud {

inline bool IsVariableEntry(Dwarf_Die die) { return dwarf_tag(&die) == DW_TAG_variable; }
inline bool IsFunctionEntry(Dwarf_Die die) { return dwarf_tag(&die) == DW_TAG_subprogram; }

// Whether the entry is a definition or a constant, and not only a declaration.
bool DefinesValue(Dwarf_Die die);

// Whether the entry belongs to the scope of another that it refers to, wherever it stands itself.
bool IsDeclaredElsewhere(Dwarf_Die die);

// Returns the variables, constants and functions that one child of a scope declares there.
std::vector<Dwarf_Die> DeclaredBy(Dwarf_Die child);

// Returns the variable or constant of that name that a block, a function or a class declares
// itself.
std::optional<Dwarf_Die> ValueDeclaredIn(Dwarf_Die scope, std::string_view name);

// Returns the classes, functions, blocks and namespaces around an entry in the source, innermost
// first.
std::vector<Dwarf_Die> ScopesEnclosing(Dwarf_Die die);

// Whether the value can be read without a stack frame of the function that declares it, as a static
// local or a constant can.
bool NeedsNoFrame(Dwarf_Die value);

}  // namespace pmud
