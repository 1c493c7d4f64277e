// Every place where the compiler put a function's code into another function.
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

  // One for each function, so that they can be searched as symbols are. Their addresses are only
  // numbers for CopiesOf.
  const std::vector<Symbol>& functions() const { return functions_; }

  struct Copy {
    Address address;
    uint32_t scope;
  };
  std::vector<Copy> CopiesOf(const Symbol& function) const;

  // From the real function to the copy.
  std::vector<Dwarf_Die> ScopesOf(const Copy& copy) const;

 private:
  struct Scope {
    Dwarf_Die die;
    uint32_t parent;
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  void Read(Dwarf_Die die, const std::string& prefix, int depth);
  void AddCopy(uint32_t scope);
  bool IsRestOfItsCaller(uint32_t scope);
  std::string_view NameOf(Dwarf_Die function);

  const ElfFile& file_;
  DebugInfo& info_;
  std::vector<Dwarf_Die> path_;         // the scopes around what is being read
  std::vector<uint32_t> path_numbers_;  // those of them that are in scopes_
  std::vector<Scope> scopes_;
  std::unordered_map<const void*, std::string> qualified_names_;  // of those with no linkage name
  std::vector<Symbol> functions_;
  std::vector<std::vector<Copy>> copies_;
  std::unordered_set<Address> rests_;  // the entries of those that IsRestOfItsCaller
  std::unordered_map<std::string_view, uint32_t> numbers_;
};

}  // namespace pmud
