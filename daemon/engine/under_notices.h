// Tells the user where --under may have been wrong. Both engines count the same two things, which
// abi/under.h explains.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pmud {

void AddUnderNotices(uint64_t unnoted_calls, uint64_t unwound_calls,
                     std::vector<std::string>& notices);

}  // namespace pmud
