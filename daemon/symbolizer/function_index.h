// Finds the functions that a WHERE means. A name may be the symbol's, the source's, or the source's
// with its signature; an exact name wins over a glob; and all names of one address are one
// function.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "daemon/symbolizer/source_name.h"
#include "daemon/symbolizer/symbol_table.h"

namespace pmud {

struct Function {
  const Symbol* symbol = nullptr;
  // The shortest name that tells it from others in the file. It is valid as a WHERE.
  std::string name;
  // Some calls do not enter here, because the compiler split the function and inlined its head.
  bool is_split = false;
};

struct Matches {
  std::vector<Function> functions;  // by address, once for each name that matched
  bool by_glob = false;
};

class FunctionIndex {
 public:
  explicit FunctionIndex(const SymbolTable& table);

  // Fails if there is none. `label` is what the messages call the file.
  Result<Matches> Find(std::string_view where, std::string_view label) const;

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
  std::vector<Function> FindExact(std::string_view where) const;
  std::vector<Function> FindGlob(const std::string& glob) const;
  Error NotFound(std::string_view where, std::string_view label) const;

  const SymbolTable& table_;
  std::vector<Entry> entries_;
  // The hash of each name that an entry answers to, and the entry's index. Sorted.
  std::vector<std::pair<size_t, uint32_t>> by_name_;
};

}  // namespace pmud
