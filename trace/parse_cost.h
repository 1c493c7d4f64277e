// Protects a reader from a small recording that would take a huge amount of memory to parse.
//
// Two bytes of protobuf can become an object of a hundred bytes, and zstd can expand a few
// kilobytes into 64 MiB of such pairs. So the memory that a batch needs is estimated before it is
// parsed.
#pragma once

#include <string_view>

#include "common/result.h"

namespace pmud {

inline constexpr size_t kMaxParsedBytes = size_t{192} << 20;

// Fails if `content`, which is a serialized pb::Batch, would take more than kMaxParsedBytes.
Result<> CheckParseCost(std::string_view content);

}  // namespace pmud
