// Names OpenCL's error codes.
#pragma once

#include <cstdint>
#include <string>

namespace pmud {

// Returns a name such as "CL_INVALID_VALUE", or the number itself for a vendor's own code.
std::string ClErrorName(int32_t code);

}  // namespace pmud
