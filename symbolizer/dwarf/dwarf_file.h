// Opens a file's DWARF. libdw silently skips a section that it cannot read, and the user would then
// miss inlined calls without knowing. This class notices that, and says which section it was.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

class DwarfFile {
 public:
  // `file` may be null, and must outlive this. Opening may take long, because it decompresses.
  explicit DwarfFile(const ElfFile* file);

  // Null if there is none, or it cannot be opened.
  Dwarf* get() const { return dwarf_.get(); }

  // A clause that says which section could not be read. Empty if all could.
  const std::string& damage() const { return damage_; }

  // Whether the unit's line table looks readable, or it has none. This looks only at the table's
  // header, since reading all tables is slow.
  bool HasKnownLineTable(Dwarf_Die& unit) const;

 private:
  std::optional<ElfFile> unpacked_;
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
  std::string damage_;
  std::string_view lines_;  // The content of .debug_line, unpacked.
};

}  // namespace pmud
