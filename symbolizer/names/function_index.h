// Finds the functions that a name means. The name is the WHERE of a SPEC, which is FILE:WHERE.
//
// People type names as the source has them, not as the symbol table does. So each of these finds
// the symbol _ZN2ns5twiceIiEEvT_:
//
//   index.FindExact("_ZN2ns5twiceIiEEvT_");
//   index.FindExact("ns::twice<int>(int)");
//   index.FindExact("ns::twice<int>");
//   index.FindExact("ns::twice");  // And all other instances of the template.
//   index.FindGlob("ns::tw*");
//
// generic_names.h has the names that mean all instances in Go and Rust.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/near_matches.h"
#include "symbolizer/names/source_name.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

struct Function {
  const Symbol* symbol = nullptr;
  // The shortest name that tells it from others in the file. It is valid as a WHERE.
  std::string name;
  // Some calls do not enter here, because the compiler split the function and inlined its head.
  bool is_split = false;
  const SourceName* source = nullptr;
};

bool IsGlob(std::string_view where);

class FunctionIndex {
 public:
  // `symbols` must be sorted by address, and must outlive the index.
  explicit FunctionIndex(const std::vector<Symbol>& symbols);

  // The results are sorted by address. A function is there once for each symbol that matched.
  std::vector<Function> FindExact(std::string_view where) const;
  std::vector<Function> FindGlob(const std::string& glob) const;

  // Shows every name to `near`, which looks for the one that the user may have meant.
  void OfferNamesTo(NearMatches& near) const;

 private:
  struct Entry {
    const Symbol* symbol;
    SourceName name;
    std::vector<std::string> generic_names;
    // Another entry has the same plain name and a different signature.
    bool is_overloaded = false;
    // What is among the entries that have this name and this signature.
    bool has_whole = false;
    bool has_part = false;
    bool has_new_version = false;
  };

  struct NameHash {
    size_t hash;
    uint32_t entry;

    auto operator<=>(const NameHash&) const = default;
  };

  void IndexNames();
  void CompareNamesakes();
  void AddEntriesNamed(std::string_view name, std::vector<uint32_t>& entries) const;
  static void NoteRelatives(std::span<Entry*> same_signature, bool is_overloaded);

  static Function ToFunction(const Entry& entry);
  static bool IsEntryOfCalls(const Entry& entry);
  static bool HasVersion(const Entry& entry, std::string_view version);

  std::vector<Entry> entries_;
  // One for each name by which an entry can be found. Sorted.
  std::vector<NameHash> by_name_;
};

}  // namespace pmud
