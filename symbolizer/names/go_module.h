// Finds a Go program's function table, and the address from which its offsets count.
//
// Neither is in a fixed place. The table may have no section of its own, the system's linker puts
// C code before Go's, and from Go 1.26 the table's header no longer has that address. The runtime
// itself gets both from its module data, so pmud looks for that, and takes a table only if the two
// agree on where the code begins and ends.
#pragma once

#include "common/result.h"
#include "symbolizer/elf/relocations.h"
#include "symbolizer/names/go_table.h"

namespace pmud {

bool IsGoFile(const ElfFile& file);

// The table is empty for a file that is not Go's. The error says why a Go file's cannot be used.
Result<GoTable> FindGoTable(const ElfFile& file, Relocations& relocations);

}  // namespace pmud
