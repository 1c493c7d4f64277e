// Finds out whether a function takes its arguments where the platform's default convention has
// them.
//
// Clang names any other convention in the debug info. GCC does not, so the locations that the
// debug info gives the parameters at the entry are compared with each convention. Without those,
// only the code can give a hint.
#pragma once

#include <optional>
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
    // The parameters' locations fit no convention that pmud knows.
    kUnexpected,
    // There is no debug info to tell by, but the code looks like Microsoft's convention.
    kPerhapsMicrosoft,
  };
  Kind kind = Kind::kDefault;
  // The size of the home area, which lies above the return address. It holds no arguments, but is
  // room for the function to store its argument registers in.
  int64_t home_bytes = 0;
  // The registers that may hold an argument at the entry.
  std::span<const uint32_t> registers;
};

// The site must be a function's entry. `parameters` are in the source's order.
Convention ConventionAt(const ValueSite& site, std::span<const Dwarf_Die> parameters);

// Returns the register in which the parameter's first bytes or its address arrive, if the debug
// info tells.
std::optional<uint32_t> ArrivalRegisterOf(Dwarf_Die parameter, const ValueSite& site);

// Returns false if the debug info names a convention whose register for results pmud does not know.
bool ReturnsInDefaultRegister(Dwarf_Die function);

// Fails, with the reason, if the compiler may have dropped the function's result without saying so.
Result<> CheckResultIsKept(const ValueSite& site, bool is_float);

}  // namespace pmud
