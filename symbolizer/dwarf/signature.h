// Writes a function's declaration as its language does, so that the user can see which names and
// types a capture may use:
//
//   long flush(struct cache *cache, const char *name, ...)
//   func main.Sum(values []int) (int, error)
//   fn parse(text: &str) -> usize
#pragma once

#include <elfutils/libdw.h>

#include <string>

namespace pmud {

// An assembler's debug info has functions but no parameters, and so has that of -g1.
bool DescribesParameters(Dwarf_Die function);

// `function` may also be an inlined or specialised copy.
std::string SignatureOf(Dwarf_Die function);

}  // namespace pmud
