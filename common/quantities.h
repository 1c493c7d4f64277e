// Numbers with units, as people type them and as they like to read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace pmud {

// "5s", "1.5ms", "2m". A bare number is seconds. Returns nanoseconds.
Result<uint64_t> ParseDuration(std::string_view text);

// "64K", "8MB", "1GiB", all in powers of 1024.
Result<uint64_t> ParseSize(std::string_view text);

// "500", "100k", "1.5M", in powers of 1000.
Result<uint64_t> ParseCount(std::string_view text);

// "81.2us"
std::string FormatDuration(uint64_t ns);

// "1.50MiB"
std::string FormatSize(uint64_t bytes);

// "12.5%", or "-" if there is no whole.
std::string Percentage(uint64_t part, uint64_t whole);

// "2026-01-31 09:30:00.250 UTC", from nanoseconds since 1970.
std::string FormatWallTime(uint64_t ns);

}  // namespace pmud
