#pragma once

#include <string_view>

namespace pmud {

// A function that does nothing. It begins with an instruction that every kernel emulates, because a
// single step would cost far more, and would leave a mapping of the kernel's in the target.
std::string_view EmptyGateFunction();

}  // namespace pmud
