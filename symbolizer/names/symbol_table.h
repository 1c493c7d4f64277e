// A module's functions, from .dynsym, .symtab, the .symtab of its debug file, and Go's own table.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/go_table.h"

namespace pmud {

struct Symbol {
  Address address = 0;
  uint64_t size = 0;  // 0 if the symbol does not say
  std::string_view name;
  std::string_view version;
  bool is_old_version = false;  // a new link would not pick it
  bool is_exported = false;
  bool is_ifunc = false;
  bool is_from_go_table = false;
};

class SymbolTable {
 public:
  SymbolTable(const ElfFile& file, const ElfFile* debug_file, const GoTable& go_table);

  // By address. Of the names for one address, the one that people know comes first.
  const std::vector<Symbol>& symbols() const { return symbols_; }

  // Sorted, and with the functions that have no name but have unwind information.
  const std::vector<Address>& function_starts() const { return starts_; }

  // By .eh_frame_hdr, which a file need not have.
  bool knows_unwound_functions() const { return !unwound_.empty(); }
  bool IsUnwoundFunction(Address start) const;

  Extent ExtentOf(const Symbol& symbol) const;
  std::span<const Symbol> SymbolsAt(Address start) const;
  const Symbol* SymbolAround(Address address) const;

  // Of the function that has `address`, named or not. Empty if there is none.
  Extent ExtentAround(Address address) const;

  // From the last function start at or before `address` to the next one.
  std::optional<Extent> StretchAround(Address address) const;

  // The symbol that the file takes from a library for this name, which may be the source's.
  std::optional<std::string_view> Import(std::string_view name) const;

  // The function that another file would get for this name, or null.
  const Symbol* Export(std::string_view name) const;

 private:
  void Read(const ElfFile& source);

  const ElfFile& file_;
  std::vector<Symbol> symbols_;
  const std::vector<Address> unwound_;
  std::vector<Address> starts_;
  std::vector<std::string_view> imports_;
};

// Those of `names` that the file defines for the whole process: it exports them, or it is a static
// program. This reads no more than it must, since it is asked of every file that a target loads.
std::vector<std::string> DefinedForProcess(const ElfFile& file,
                                           const std::set<std::string_view>& names);

}  // namespace pmud
