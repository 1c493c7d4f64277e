// Parses numbers with units as people type them, and formats them as people like to read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace pmud {

// Parses "5s", "1.5ms" or "2m" into nanoseconds. A bare number means seconds.
Result<uint64_t> ParseDuration(std::string_view text);

// Parses "64K", "8MB" or "1GiB" into bytes. All the units are powers of 1024.
Result<uint64_t> ParseSize(std::string_view text);

// Parses "500", "100k" or "1.5M". The units are powers of 1000.
Result<uint64_t> ParseCount(std::string_view text);

// These two round to three digits, as in "81.2us" and "1.50MiB".
std::string FormatDuration(uint64_t ns);
std::string FormatSize(uint64_t bytes);

// Returns text such as "12.5%", or "-" if `whole` is 0.
std::string Percentage(uint64_t part, uint64_t whole);

// Formats nanoseconds since 1970 as "2026-01-31 09:30:00.250 UTC".
std::string FormatWallTime(uint64_t ns);

}  // namespace pmud
