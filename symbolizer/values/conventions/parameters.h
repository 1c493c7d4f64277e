// Corrects and completes what the debug info says of a parameter of C, C++ or Rust at the entry, by
// what the calling convention makes certain.
#pragma once

#include <span>

#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/locations/storage.h"

namespace pmud {

// `parameters` are in the source's order, and `index` says which of them to find.
Storage LocateParameter(const ValueSite& site, const Convention& convention,
                        std::span<const Dwarf_Die> parameters, size_t index, OpBuilder& ops);

}  // namespace pmud
