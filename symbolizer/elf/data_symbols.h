// Finds a symbol by its exact name, whatever it stands for. SymbolTable has only functions.
#pragma once

#include <optional>
#include <string_view>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

struct DataSymbol {
  // For a thread-local variable this is its offset in the file's storage, and otherwise its
  // address.
  uint64_t value = 0;
  uint64_t bytes = 0;
  bool is_thread_local = false;
};

// `elf` may be null. Returns nothing unless the file defines the name, and only in one place.
std::optional<DataSymbol> FindDataSymbol(Elf* elf, std::string_view name);

}  // namespace pmud
