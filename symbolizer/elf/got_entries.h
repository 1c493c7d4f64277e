// Reads the global offset table (GOT): the words through which a file calls functions that the
// loader finds for it. A tail jump through one of them leaves the file, and this says for where.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

struct GotEntry {
  std::string_view function;
  // With lazy binding, where the entry leads until the first call binds it. Otherwise 0.
  Address unbound = 0;
};

// The key is the entry's address.
std::map<Address, GotEntry> ReadGotEntries(const ElfFile& file);

// Returns the entries that the loader fills by running this IFUNC resolver of the file itself.
std::vector<Address> GotEntriesOfResolver(const ElfFile& file, Address resolver);

}  // namespace pmud
