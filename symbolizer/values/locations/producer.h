// Tells which compiler wrote a function's debug info, and what that has left out.
#pragma once

#include "symbolizer/dwarf/dies.h"

namespace pmud {

bool IsBuiltByClang(Dwarf_Die function);
bool IsBuiltByGcc(Dwarf_Die function);

// LLVM may change how a function is called if it sees all the callers. In Rust even a public
// function may end up so, as it is linked into a program.
bool MayBeChangedByLlvm(Dwarf_Die function);

// Returns N for Rust 1.N, and nothing for another compiler.
std::optional<int> RustReleaseOf(Dwarf_Die function);

// From release 15 on, LLVM marks a function from which it has dropped a parameter or a result.
bool MarksChangedFunctions(Dwarf_Die function);

// Older releases of Go have all arguments and results on the stack.
bool GoPassesInRegisters(Dwarf_Die function);
// Their debug info also leaves out a parameter that has no name, or is named _.
bool GoListsNamelessParameters(Dwarf_Die function);

// gcc -g1, clang -gline-tables-only and assemblers describe functions without their parameters and
// results, which looks much like `void f(void)`. This tells the two apart. `call` is a function or
// an inlined copy, and `code` is the real function that it lies in.
bool OmitsTypes(Dwarf_Die call, Dwarf_Die code);

}  // namespace pmud
