// The words of a file that the loader rewrites. What the file holds there is not what the program
// sees, so a pointer must be read through this, and an instruction there must not be probed.
#pragma once

#include <optional>
#include <vector>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

class Relocations {
 public:
  explicit Relocations(const ElfFile& file);

  // The address in this file that the word at `address` points to once the file is loaded. It is 0
  // for a pointer into another file, and nothing if the file has no word there.
  std::optional<Address> PointerAt(Address address);

  // Whether the loader changes any byte of this code, as it does only with text relocations.
  bool Rewrites(Extent code);

 private:
  struct Entry {
    Address address;
    Address points_to;
  };

  // The first entry whose word ends after `address`, or null.
  const Entry* FirstFrom(Address address);
  void ReadEntries();
  void ReadSection(Elf_Scn* section, size_t symbols_index);

  const ElfFile& file_;
  bool has_text_relocations_ = false;
  std::optional<std::vector<Entry>> entries_;  // Sorted by address. Read when first needed.
};

}  // namespace pmud
