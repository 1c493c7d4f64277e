// Two bytes of protobuf can become an object of a hundred, and zstd can make 64 MiB of those from a
// few kilobytes. So a batch's bytes are weighed before they are parsed.
#pragma once

#include <string_view>

#include "common/result.h"

namespace pmud {

inline constexpr size_t kMaxParsedBytes = size_t{192} << 20;

// `content` is a serialized Batch.
Result<> CheckParseCost(std::string_view content);

}  // namespace pmud
