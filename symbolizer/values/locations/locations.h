// Turns a variable's DWARF location into where it is at a site.
//
// At a function's entry the debug info often describes a frame that the prologue has yet to fill.
// Reading that would give stale values, so such places are traced back to the registers and stack
// arguments that the prologue stores there.
#pragma once

#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/locations/site.h"
#include "symbolizer/values/locations/storage.h"

namespace pmud {

Storage LocateVariable(const ValueSite& site, const Convention& convention, Dwarf_Die variable,
                       uint64_t bytes, OpBuilder& steps);

}  // namespace pmud
