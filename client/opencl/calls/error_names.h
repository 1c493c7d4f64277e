#pragma once

#include <cstdint>
#include <string>

namespace pmud {

// "CL_INVALID_VALUE", or the number itself if it is a vendor's own.
std::string ClErrorName(int32_t code);

}  // namespace pmud
