// Reads how a file's code gets to its thread-local variables. Each thread has a block of them for
// each file. A program's is at a fixed distance from the thread pointer. Where a library's is, the
// loader decides, and it leaves the answer in the library's global offset table (GOT).
#pragma once

#include <optional>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

struct ThreadAccess {
  enum class Model {
    kFixed,       // `distance` counts from the thread pointer.
    kOffset,      // The entry has a distance from the thread pointer.
    kModule,      // The entry has the number of the file's block, and the next an offset in that.
    kDescriptor,  // The word after the entry is such a distance, or points to such a pair.
  };

  Model model = Model::kFixed;
  Address got_entry = 0;
  // The variable is this far past what the entry leads to.
  int64_t distance = 0;
  // The entry was made for the block as a whole, so the next one holds no offset.
  bool is_for_block = false;
  // glibc and musl keep a thread's table of blocks differently.
  bool is_for_glibc = false;
};

// `offset` is that of a variable in the file's block. Returns nothing if no code can reach it.
std::optional<ThreadAccess> FindThreadAccess(const ElfFile& file, uint64_t offset);

}  // namespace pmud
