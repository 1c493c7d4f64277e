// Finds a result of C, C++ or Rust that is more than one number. The debug info never says where a
// result is, so this follows the calling convention, and checks what it can against the parameters'
// locations and the code. If any doubt remains, the storage is nowhere, and says why.
#pragma once

#include <span>

#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/locations/storage.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {

// The site must be a function's entry.
Storage LocateWideResult(const ValueSite& site, const Convention& convention,
                         std::span<const Dwarf_Die> parameters, const SourceType& type,
                         OpBuilder& ops);

}  // namespace pmud
