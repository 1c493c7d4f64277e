// Finds the functions that a jump through a pointer is likely to lead to.
#pragma once

#include <set>

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/relocations.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

// This is PatchPlanner::PointedTo. `functions` are those whose address the file's code takes.
sym::Offsets FindPointedTo(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
                           std::set<Address> functions, size_t limit);

}  // namespace pmud
