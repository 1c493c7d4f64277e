// libdw before 0.189 skips debug sections that are compressed with zstd, as if there were none. So
// it is given a copy of the file in which they are unpacked.
#pragma once

#include "symbolizer/elf/elf_file.h"

namespace pmud {

bool HasZstdSections(const ElfFile& file);

// The copy is in memory, and has only the debug sections. The error is a clause, such as "its
// section .debug_info is damaged".
Result<ElfFile> UnpackZstdSections(const ElfFile& file);

}  // namespace pmud
