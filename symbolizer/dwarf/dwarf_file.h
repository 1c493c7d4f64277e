// Opens a file's DWARF, and tells when libdw has left some of it out, which libdw does not.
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
  // `file` may be null, and must outlive this. It may take long, because it decompresses.
  explicit DwarfFile(const ElfFile* file);

  // Null if there is none, or it cannot be opened.
  Dwarf* get() const { return dwarf_.get(); }

  // A clause that says which section could not be read. Empty if all could.
  const std::string& damage() const { return damage_; }

  // Looks only at the start of the unit's line table, since reading all of them is slow. True if
  // the unit has none.
  bool HasKnownLineTable(Dwarf_Die& unit) const;

 private:
  std::optional<ElfFile> unpacked_;
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
  std::string damage_;
  std::string_view lines_;  // .debug_line, unpacked
};

}  // namespace pmud
