// Says where a module's functions begin and end, and which one contains an address.
//
// It merges .dynsym, .symtab, the .symtab of the debug file, and Go's own table. In a stripped file
// it still knows where functions begin, from the unwind information. To find a function by its
// name, use FunctionIndex.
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
  uint64_t size = 0;  // 0 if the symbol does not say.
  std::string_view name;
  std::string_view version;
  bool is_old_version = false;  // A program that is linked today would not get this one.
  bool is_exported = false;
  bool is_ifunc = false;
  bool is_from_go_table = false;
  // The name alone does not tell, since a function of Go may be named main.cold.
  bool is_cold_fragment = false;
};

class SymbolTable {
 public:
  SymbolTable(const ElfFile& file, const ElfFile* debug_file, const GoTable& go_table);

  // Sorted by address. Of the names for one address, the one that people know comes first.
  const std::vector<Symbol>& symbols() const { return symbols_; }

  // Sorted. This includes the functions that have unwind information but no name.
  const std::vector<Address>& function_starts() const { return starts_; }
  bool IsFunctionStart(Address address) const;

  // Whether .eh_frame_hdr, which a file need not have, lists any function.
  bool has_unwind_index() const { return !with_unwind_info_.empty(); }
  // Whether it lists one that begins at `start`.
  bool HasUnwindInfo(Address start) const;

  // A symbol without a size is taken to reach to the next function.
  Extent ExtentOf(const Symbol& symbol) const;
  std::span<const Symbol> SymbolsAt(Address start) const;
  // The best-known symbol whose extent contains `address`, or null.
  const Symbol* SymbolAround(Address address) const;

  // The extent of the function that contains `address`, named or not. Empty if there is none.
  Extent ExtentAround(Address address) const;

  // From the last function start at or before `address` to the next start, whatever the sizes say.
  std::optional<Extent> RangeBetweenStarts(Address address) const;

  // The symbol that the file takes from a library for this name, which may be the source's.
  std::optional<std::string_view> Import(std::string_view name) const;

  // The function that another file would get for this name, or null.
  const Symbol* Export(std::string_view name) const;

 private:
  void ReadSymbols(const ElfFile& source, const GoTable& go_table);
  void AddFunctionsKnownOnlyToGo(const GoTable& go_table);
  void CollectStarts();

  const ElfFile& file_;
  std::vector<Symbol> symbols_;
  const std::vector<Address> with_unwind_info_;
  std::vector<Address> starts_;
  std::vector<std::string_view> imports_;
};

// Returns those of `names` that the file defines for the whole process, either because it exports
// them or because it is a static program. This builds no SymbolTable, since it is asked of every
// file that a target loads.
std::vector<std::string> DefinedForProcess(const ElfFile& file,
                                           const std::set<std::string_view>& names);

}  // namespace pmud
