// Reads the tables from which a switch or a computed goto takes its target.
//
// Nothing in a file marks such a table, or says how long it is. So this reads from any address that
// the code refers to, for as long as the caller finds the entries plausible. The result may have
// entries too many, and is never a reason to take an address for an instruction.
#pragma once

#include <functional>
#include <vector>

#include "symbolizer/elf/relocations.h"

namespace pmud {

enum class TableForm {
  kOffsets,   // of 32 bits, from the table's own address
  kPointers,  // of 64 bits
};

using IsPlausible = std::function<bool(Address target, TableForm form)>;

// Empty if neither form has a plausible first entry.
std::vector<Address> ReadJumpTable(const ElfFile& file, Relocations& relocations, Address table,
                                   const IsPlausible& is_plausible);

}  // namespace pmud
