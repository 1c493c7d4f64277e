// Source files, lines and inlined calls, from DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/symbolizer/elf_file.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

class DebugInfo {
 public:
  // `shared_file` is the one into which dwz moved what several files have in common, or null.
  // Opening may take long, because it decompresses.
  DebugInfo(const ElfFile& file, const ElfFile* shared_file);

  // .debug_frame, or null.
  Dwarf_CFI* frame_info() const { return dwarf_ ? dwarf_getcfi(dwarf_.get()) : nullptr; }

  // Null if the file has none.
  Dwarf* dwarf() const { return dwarf_.get(); }

  // The function that has the address, and then each block and inlined call, outermost first.
  std::vector<Dwarf_Die> ScopesAround(Address address);

  // Innermost first; the last is the real function. Empty if the address has no debug info.
  std::vector<sym::Location> Locate(Address address, std::vector<Dwarf_Die> scopes,
                                    Dwarf_Line* row = nullptr);

  // Of a struct that its unit only declares. Nothing if those of that name differ.
  std::optional<Dwarf_Die> DefinitionOf(Dwarf_Die declaration);

 private:
  struct Range {
    Address start;
    Address end;
    Dwarf_Die die;
  };
  using Handle = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;

  static void AddRanges(Dwarf_Die die, std::vector<Range>& ranges);
  static void AddFunctions(Dwarf_Die parent, int depth, std::vector<Range>& ranges);
  static void Sort(std::vector<Range>& ranges);
  static std::optional<Dwarf_Die> Find(const std::vector<Range>& ranges, Address address);
  std::optional<Dwarf_Die> FunctionAround(Dwarf_Die& unit, Address address);

  void AddRecords(Dwarf_Die parent, int depth);

  Handle shared_dwarf_;
  Handle dwarf_;
  // Made from the units themselves, since clang writes no .debug_aranges.
  std::vector<Range> units_;
  std::map<Dwarf_Off, std::vector<Range>> functions_by_unit_;
  std::optional<std::multimap<std::string_view, Dwarf_Die>> records_;
};

}  // namespace pmud
