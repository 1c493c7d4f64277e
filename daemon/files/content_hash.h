// Tells a file that has only been touched from one that has new content.
#pragma once

#include <cstdint>
#include <optional>

namespace pmud {

// Blocks. Returns nothing if the file is too large or cannot be read.
std::optional<uint64_t> HashContent(int file);

}  // namespace pmud
