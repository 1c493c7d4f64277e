// Recognises a program or library that holds CPython, and says where an engine finds its frames.
//
// It goes by the symbols that every interpreter exports, so the file may be stripped and may have
// any name. A release or a kind of build whose structs are not known here is only named.
#pragma once

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

sym::Python FindPython(const ElfFile& file);

}  // namespace pmud
