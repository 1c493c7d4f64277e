// What the compiler that wrote a function's debug info has left out of it.
#pragma once

#include "symbolizer/dwarf/dies.h"

namespace pmud {

bool IsBuiltByClang(Dwarf_Die function);

// gcc -g1, clang -gline-tables-only and assemblers describe functions, but neither parameters nor
// results. That looks much like `void f(void)`. `code` is the function that `call` is, or is
// inlined in.
bool OmitsTypes(Dwarf_Die call, Dwarf_Die code);

}  // namespace pmud
