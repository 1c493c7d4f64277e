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

// A variable that a library exports may be replaced by one in an earlier file. A program that uses
// it usually has such a copy. The library's own code then reaches it through an entry.
struct VariableEntry {
  Extent own_copy;
  Address entry = 0;
};
std::vector<VariableEntry> ReadVariableEntries(const ElfFile& file);

// Returns the entries that the loader fills by running this IFUNC resolver of the file itself.
std::vector<Address> GotEntriesOfResolver(const ElfFile& file, Address resolver);

}  // namespace pmud
