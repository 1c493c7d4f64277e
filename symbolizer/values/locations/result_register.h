// A compiler may drop a result that no caller uses, and leave the debug info as it was. This tells
// from the code when it surely has. One file for each processor implements it.
#pragma once

#include <cstdint>
#include <string_view>

namespace pmud {

// `code` is a whole function with the default calling convention, and begins at `address`.
bool NeverSetsResult(std::string_view code, uint64_t address);

}  // namespace pmud
