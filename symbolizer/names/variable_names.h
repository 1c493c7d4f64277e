// Names the global variable that covers an address, such as that of a lock.
//
// It needs only the symbols, and no debug info. So an address inside a struct or an array is named
// by its distance from the start: "table+0x28".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

class VariableNames {
 public:
  // `debug_file` may be null. Both files must outlive this.
  VariableNames(const ElfFile& file, const ElfFile* debug_file);

  // The address is `distance` past the start of a mapping of the file's code, whose file offset is
  // `mapped_offset`. The result is empty if no variable covers it.
  std::string NameAt(uint64_t mapped_offset, uint64_t distance) const;

 private:
  struct Variable {
    Extent extent;
    std::string_view symbol;
  };

  void ReadSymbols(const ElfFile& source);

  const ElfFile& file_;
  std::vector<Variable> variables_;  // Sorted by address.
};

}  // namespace pmud
