// Evaluates a variable's DWARF location, to find where the variable is at a site.
//
// At a function's entry the debug info often describes a frame that the prologue has yet to fill.
// Reading that would give stale values, so such a location is traced back to the registers and
// stack arguments that the prologue stores there.
#pragma once

#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/locations/site.h"
#include "symbolizer/values/locations/storage.h"

namespace pmud {

// `bytes` is the variable's size. Any ops that are needed to compute its address are added.
Storage LocateVariable(const ValueSite& site, const Convention& convention, Dwarf_Die variable,
                       uint64_t bytes, OpBuilder& ops);

}  // namespace pmud
