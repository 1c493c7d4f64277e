// Finds all the code of CPython's loop, _PyEval_EvalFrameDefault.
//
// GCC moves the blocks that it expects to be rare into a cold fragment, which has no symbol in a
// stripped file. In Debian's Python 3.14, that fragment is nearly all of the loop.
#pragma once

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

// Fills in `python.loop`. The rest of `python` must be what FindPython says of an interpreter that
// it can describe.
void FindPythonLoop(const ElfFile& file, const SymbolTable& symbols, sym::Python& python);

}  // namespace pmud
