// Names Python frames, from the copy of their code object that an engine has taken at the hit.
#pragma once

#include <cstdint>
#include <string_view>

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

// `interpreter` is the file that ran the code. What cannot be decoded is left empty.
sym::Descriptions DescribePythonFrames(const ElfFile& interpreter, const sym::PythonFrames& frames);

// Returns the line of the instruction that is `offset` bytes into the code, or 0 if it has none.
// `table` is a co_linetable, whose form is the same from 3.11 to 3.14.
uint32_t PythonLineAt(std::string_view table, int32_t first_line, int32_t offset);

}  // namespace pmud
