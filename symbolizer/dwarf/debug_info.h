// Source files, lines and inlined calls, from DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "proto/symbolizer.pb.h"
#include "symbolizer/dwarf/dwarf_file.h"
#include "symbolizer/elf/debug_files.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

// "outer::Inner::", for the namespaces and classes in which the source declares the entry.
std::string QualifierOf(Dwarf_Die die);

class DebugInfo {
 public:
  // `files` must outlive it. Opening may take long, because it decompresses.
  explicit DebugInfo(const DebugFiles& files);

  // .debug_frame, or null.
  Dwarf_CFI* frame_info() const { return dwarf() != nullptr ? dwarf_getcfi(dwarf()) : nullptr; }

  // Null if the file has none.
  Dwarf* dwarf() const { return dwarf_.get(); }

  // What exists and was not read: of the whole file, and of the code at one address.
  std::vector<UnreadDebugInfo> Unread() const;
  std::optional<UnreadDebugInfo> UnreadAt(Address address) const;
  // The first, as lines for the user. `label` is what to call the file.
  std::vector<std::string> UnreadNotices(std::string_view label) const;
  // For whoever finds that a unit's entries cannot be read to their end.
  void NoteDamage(Dwarf_Die inside_unit);

  // The function that has the address, and then each block and inlined call, outermost first.
  std::vector<Dwarf_Die> ScopesAround(Address address);

  // Innermost first; the last is the real function. Empty if the address has no debug info.
  std::vector<sym::Location> Locate(Address address, std::vector<Dwarf_Die> scopes,
                                    Dwarf_Line* row = nullptr);
  // The same, for the code that runs there. A row from before `function_start` is not its line.
  std::vector<sym::Location> LocateCode(Address address, Address function_start);

  // False for a row of a function that the linker discarded. Those count from address 0, so a large
  // one's reach into real code, and libdw sorts them in among that code's own. `scopes` are those
  // around the row's address.
  bool IsRealRow(Dwarf_Line* row, std::vector<Dwarf_Die> scopes);

  // Of a struct that its unit only declares. Nothing if those of that name differ.
  std::optional<Dwarf_Die> DefinitionOf(Dwarf_Die declaration);

 private:
  struct Range {
    Address start;
    Address end;
    Dwarf_Die die;
  };
  struct Functions {
    std::vector<Range> real;
    std::vector<Range> discarded;
  };

  static void AddRanges(Dwarf_Die die, std::vector<Range>& ranges);
  static void AddFunctions(Dwarf_Die parent, int depth, Functions& functions);
  static void Sort(std::vector<Range>& ranges);
  static std::optional<Dwarf_Die> Find(const std::vector<Range>& ranges, Address address);
  const Functions& FunctionsOf(Dwarf_Die& unit);
  Dwarf_Line* RowAt(Dwarf_Die& unit, Address address, const std::vector<Dwarf_Die>& scopes);

  void AddRecords(Dwarf_Die parent, int depth);

  std::optional<UnreadDebugInfo> UnreadEverywhere() const;

  const DebugFiles& files_;
  DwarfFile shared_dwarf_;
  DwarfFile dwarf_;
  bool has_read_all_units_ = true;
  bool has_all_line_tables_ = true;
  std::vector<std::string> split_files_;  // those that the skeleton units name
  std::set<Dwarf_CU*> damaged_units_;
  // Made from the units themselves, since clang writes no .debug_aranges.
  std::vector<Range> units_;
  std::map<Dwarf_Off, Functions> functions_by_unit_;
  std::optional<std::multimap<std::string_view, Dwarf_Die>> records_;
  std::map<std::string, std::optional<Dwarf_Die>> definitions_;  // by qualified name
};

}  // namespace pmud
