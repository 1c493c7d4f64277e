// Finds the functions that a WHERE means. A name may be the symbol's, the source's, or the source's
// with its signature; a template's name means all of its instances.
#pragma once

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
  // `symbols` are sorted by address, and outlive it.
  explicit FunctionIndex(const std::vector<Symbol>& symbols);

  // By address, once for each name that matched.
  std::vector<Function> FindExact(std::string_view where) const;
  std::vector<Function> FindGlob(const std::string& glob) const;

  // Lets it consider every name.
  void Offer(NearMatches& near) const;

 private:
  struct Entry {
    const Symbol* symbol;
    SourceName name;
    bool is_overloaded = false;
    bool has_whole = false;  // of the entries with this name
    bool has_part = false;
    bool has_new_version = false;
  };

  static Function ToFunction(const Entry& entry);
  static bool IsEntryOfCalls(const Entry& entry);

  std::vector<Entry> entries_;
  // The hash of each name that an entry answers to, and the entry's index. Sorted.
  std::vector<std::pair<size_t, uint32_t>> by_name_;
};

}  // namespace pmud
