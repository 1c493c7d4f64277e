// The words through which a file calls functions that the loader finds for it.
#pragma once

#include <map>
#include <string_view>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

struct GotSlot {
  std::string_view function;
  // Where it leads until the first call has bound it. 0 if it is bound before any.
  Address unbound = 0;
};

// By address.
std::map<Address, GotSlot> ReadGotSlots(const ElfFile& file);

}  // namespace pmud
