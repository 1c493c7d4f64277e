// Tells which compiler wrote a function's debug info, and what that has left out.
#pragma once

#include "symbolizer/dwarf/dies.h"

namespace pmud {

bool IsBuiltByClang(Dwarf_Die function);

// gcc -g1, clang -gline-tables-only and assemblers describe functions without their parameters and
// results, which looks much like `void f(void)`. This tells the two apart. `call` is a function or
// an inlined copy, and `code` is the real function that it lies in.
bool OmitsTypes(Dwarf_Die call, Dwarf_Die code);

}  // namespace pmud
