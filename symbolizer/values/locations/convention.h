// Finds out whether a function takes its arguments where the platform's default convention has
// them.
//
// Clang names any other convention in the debug info. GCC does not, so the places that the debug
// info gives the parameters at the entry are compared with each convention. Without those, only the
// code can give a hint.
#pragma once

#include <span>

#include "symbolizer/values/locations/site.h"

namespace pmud {

struct Convention {
  enum class Kind {
    kDefault,
    kMicrosoft,
    // The debug info names one that pmud has no table for, such as regcall.
    kOtherByName,
    // Clang has dropped parameters that the function does not need, so the others have moved up.
    kWithoutUnused,
    // The parameters' places fit no convention that pmud knows.
    kUnexpected,
    // Only the code suggests it.
    kPerhapsMicrosoft,
  };
  Kind kind = Kind::kDefault;
  // So many bytes above the return address are not arguments, but room for the function to store
  // its argument registers in.
  int64_t home_bytes = 0;
  // Those that may hold an argument at the entry.
  std::span<const uint32_t> registers;
};

// For a site at a function's entry. `parameters` are in the source's order.
Convention ConventionAt(const ValueSite& site, std::span<const Dwarf_Die> parameters);

// False if the debug info names a convention of which pmud does not know that.
bool ReturnsInDefaultRegister(Dwarf_Die function);

// True only if the code shows it. A result can be dropped without that.
bool HasDroppedResult(const ValueSite& site);

}  // namespace pmud
