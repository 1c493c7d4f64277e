// Finds the calling thread's copy of a thread-local variable, as the program's own code would, but
// without calling the loader. Where that would have to make the copy first, the variable is
// unknown.
#pragma once

#include <optional>
#include <string_view>

#include "symbolizer/elf/data_symbols.h"
#include "symbolizer/values/locations/site.h"
#include "symbolizer/values/locations/storage.h"

namespace pmud {

// `offset` is that of the variable among those of the site's file.
Storage LocateThreadLocal(const ValueSite& site, uint64_t offset, OpBuilder& ops);

// Looks in the site's file, and in its debug file.
std::optional<DataSymbol> FindSymbolAt(const ValueSite& site, std::string_view name);

// The errors are whole sentences without a position.
Result<Storage> LocateErrno(const ValueSite& site, OpBuilder& ops);

// What follows depends on the processor, and is in thread_locals_x86.cc and thread_locals_arm64.cc.

// How far from the thread pointer the address of the thread's table of blocks is kept.
int64_t BlockTableDistance(bool is_glibc);

// Reads the C library's __errno_location, whose code is at `code` in the target, to learn how far
// from the thread pointer errno is. `distance` is a variable, which it sets if it knows that code.
void ReadErrnoDistance(Term code, Term distance, OpBuilder& ops);

}  // namespace pmud
