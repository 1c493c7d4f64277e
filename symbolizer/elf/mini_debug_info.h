// MiniDebugInfo: a small ELF file of symbols, which some distributions compress into a section of
// the file that they strip.
#pragma once

#include <optional>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

// Returns nothing if the file has none, or it is damaged.
std::optional<ElfFile> OpenMiniDebugInfo(const ElfFile& file);

}  // namespace pmud
