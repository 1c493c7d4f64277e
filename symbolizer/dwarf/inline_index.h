// Finds every copy that the compiler made of a function by inlining it.
//
// A probe on the function's symbol would miss those calls, so each copy gets a probe of its own:
//
//   const FunctionIndex by_name(inlines.functions());
//   for (const Function& function : by_name.FindExact("parse"))
//     for (const InlineIndex::Copy& copy : inlines.CopiesOf(*function.symbol)) Probe(copy.address);
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

class InlineIndex {
 public:
  // Reads all of the debug info, and tells it of any damage.
  InlineIndex(const ElfFile& file, DebugInfo& info);

  // A made-up symbol for each inlined function, so that they can be searched as real symbols are.
  // The address of each is only its index here.
  const std::vector<Symbol>& functions() const { return functions_; }

  struct Copy {
    Address address;  // Of its entry.
    uint32_t scope;   // For ScopesOf.
  };
  std::vector<Copy> CopiesOf(const Symbol& function) const;

  // The scopes from the real function in to the copy.
  std::vector<Dwarf_Die> ScopesOf(const Copy& copy) const;

 private:
  struct Scope {
    Dwarf_Die die;
    uint32_t parent;  // An index in scopes_, or kNone for a real function.
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  // `qualifier` is that of the namespaces and classes around the entry, such as "outer::Inner::".
  void Read(Dwarf_Die die, const std::string& qualifier, int depth);
  void ReadChildren(Dwarf_Die die, const std::string& qualifier, int depth);
  void NoteQualifiedName(Dwarf_Die function, const std::string& qualifier);
  void KeepPath();
  void AddCopy(uint32_t scope);
  bool IsRestOfItsCaller(uint32_t scope);
  std::string_view NameOf(Dwarf_Die function);

  const ElfFile& file_;
  DebugInfo& info_;
  // The scopes around the entry that is being read, and the indexes of those that have been kept.
  std::vector<Dwarf_Die> path_;
  std::vector<uint32_t> kept_path_;
  // All inlined calls, and the scopes around them.
  std::vector<Scope> scopes_;
  // For functions that have no linkage name, by their entry.
  std::unordered_map<const void*, std::string> qualified_names_;
  std::vector<Symbol> functions_;
  std::vector<std::vector<Copy>> copies_;  // One list for each of functions_.
  std::unordered_map<std::string_view, uint32_t> index_by_name_;
  // The entries of the copies for which IsRestOfItsCaller holds.
  std::unordered_set<Address> entries_of_rests_;
};

}  // namespace pmud
