// Says what the source has at an address: its file, its line, and the calls that were inlined
// there.
//
//   for (const sym::Location& frame : info.LocateCode(address, function_start))
//     Print(frame.function(), frame.file(), frame.line());
//
// Debug info that could not be read must not look like debug info that has nothing to say. So this
// also keeps track of what was missing or damaged, for the notices.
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

  // The unwind rules in .debug_frame, or null.
  Dwarf_CFI* frame_info() const { return dwarf() != nullptr ? dwarf_getcfi(dwarf()) : nullptr; }

  // Null if the file has none.
  Dwarf* dwarf() const { return dwarf_.get(); }

  // The debug info that exists and was not read, in the whole file.
  std::vector<UnreadDebugInfo> Unread() const;
  // The same, as lines for the user. `label` is what to call the file.
  std::vector<std::string> UnreadNotices(std::string_view label) const;
  // The same, for the code at one address.
  std::optional<UnreadDebugInfo> UnreadAt(Address address) const;
  // Call this on finding that a unit's entries cannot be read to their end.
  void NoteDamage(Dwarf_Die inside_unit);

  // The function that has the address, and then each block and inlined call, outermost first.
  std::vector<Dwarf_Die> ScopesAround(Address address);

  // One location for each inlined call in `scopes`, innermost first, and last the real function.
  // Empty if the address has no debug info. If `row` is given, it is the innermost one's line.
  std::vector<sym::Location> Locate(Address address, std::vector<Dwarf_Die> scopes,
                                    Dwarf_Line* row = nullptr);
  // The same, for whatever code runs at the address. A row that begins before `function_start`
  // belongs to another function, and is ignored.
  std::vector<sym::Location> LocateCode(Address address, Address function_start);

  // False for a row of a function that the linker discarded. Such rows count from address 0, so
  // those of a large function reach into real code, and libdw sorts them in among that code's own
  // rows. `scopes` are those around the row's address.
  bool IsRealRow(Dwarf_Line* row, std::vector<Dwarf_Die> scopes);

  // Finds the definition of a struct that its unit only declares. Returns nothing if there is none,
  // or if the definitions of that name differ in size.
  std::optional<Dwarf_Die> DefinitionOf(Dwarf_Die declaration);

 private:
  struct Range {
    Address start;
    Address end;
    Dwarf_Die die;
  };
  // The functions of one unit.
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
  std::optional<Dwarf_Die> FindDefinition(std::string_view qualifier, std::string_view name);

  std::optional<UnreadDebugInfo> UnreadEverywhere() const;

  const DebugFiles& files_;
  DwarfFile shared_dwarf_;
  DwarfFile dwarf_;
  bool has_read_all_units_ = true;
  bool has_all_line_tables_ = true;
  std::vector<std::string> split_files_;  // The .dwo files that the skeleton units name.
  std::set<Dwarf_CU*> damaged_units_;
  // This is made from the units themselves, since clang writes no .debug_aranges.
  std::vector<Range> units_;
  std::map<Dwarf_Off, Functions> functions_by_unit_;
  // All defined structs, classes and unions, by their plain name. Read when first needed.
  std::optional<std::multimap<std::string_view, Dwarf_Die>> records_;
  std::map<std::string, std::optional<Dwarf_Die>> definitions_;  // By qualified name.
};

}  // namespace pmud
