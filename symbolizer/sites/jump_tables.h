// Reads the tables from which a switch or a computed goto takes its destination.
//
// Nothing in a file marks such a table, or says how long it is. So this reads from any address that
// the code refers to, for as long as the caller finds the entries plausible. The result may have
// too many entries, and is never a reason to take an address for an instruction.
#pragma once

#include <functional>
#include <vector>

#include "symbolizer/elf/relocations.h"

namespace pmud {

enum class TableForm {
  kOffsets,   // Each entry has 32 bits, and counts from the table's own address.
  kPointers,  // Each entry is an address of 64 bits.
};

using IsPlausible = std::function<bool(Address destination, TableForm form)>;

// Empty if neither form has a plausible first entry.
std::vector<Address> ReadJumpTable(const ElfFile& file, Relocations& relocations, Address table,
                                   const IsPlausible& is_plausible);

}  // namespace pmud
