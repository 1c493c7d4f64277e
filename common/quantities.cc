#include "common/quantities.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "common/clock.h"
#include "common/text.h"

namespace pmud {
namespace {

struct Unit {
  std::string_view name;
  uint64_t size;
};

const Unit* FindUnit(std::string_view name, std::span<const Unit> units) {
  for (const Unit& unit : units) {
    if (unit.name.size() != name.size()) continue;
    if (strncasecmp(unit.name.data(), name.data(), name.size()) == 0) return &unit;
  }
  return nullptr;
}

// Parses a decimal number and its unit. It uses only integers, so that "0.1s" is exactly
// 100,000,000 ns, and it refuses a fraction of the smallest unit.
std::optional<uint64_t> ParseScaled(std::string_view text, std::span<const Unit> units) {
  constexpr size_t kMaxDecimals = 12;
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  if (number.empty()) return std::nullopt;
  std::string_view suffix = text.substr(number.size());
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  const Unit* unit = FindUnit(suffix, units);
  if (unit == nullptr) return std::nullopt;

  // "1.25" is taken as 125 / 100.
  const size_t point = std::min(number.find('.'), number.size());
  const std::string_view decimals = number.substr(std::min(point + 1, number.size()));
  const std::string digits = std::string(number.substr(0, point)).append(decimals);
  const std::optional<uint64_t> numerator = ParseNumber<uint64_t>(digits);
  if (!numerator || decimals.size() > kMaxDecimals) return std::nullopt;
  uint64_t denominator = 1;
  for (size_t i = 0; i < decimals.size(); ++i) denominator *= 10;

  const __uint128_t product = __uint128_t{*numerator} * unit->size;
  if (product % denominator != 0 || product / denominator > UINT64_MAX) return std::nullopt;
  return static_cast<uint64_t>(product / denominator);
}

// The thresholds are where rounding would add a digit.
int DecimalsForThreeDigits(double value) {
  if (value < 9.995) return 2;
  if (value < 99.95) return 1;
  return 0;
}

// Each of `units` is `factor` times the one before it.
std::string FormatScaled(uint64_t number, double factor, const std::array<const char*, 4>& units) {
  if (number < 1000) return fmt::format("{}{}", number, units[0]);
  auto value = static_cast<double>(number);
  size_t unit = 0;
  while (value >= 999.5 && unit + 1 < units.size()) {
    value /= factor;
    ++unit;
  }
  return fmt::format("{:.{}f}{}", value, DecimalsForThreeDigits(value), units[unit]);
}

}  // namespace

Result<uint64_t> ParseDuration(std::string_view text) {
  constexpr uint64_t kS = kNsPerSecond;
  constexpr auto kUnits = std::to_array<Unit>({{"ns", 1},
                                               {"us", 1000},
                                               {"µs", 1000},
                                               {"ms", kNsPerMs},
                                               {"", kS},
                                               {"s", kS},
                                               {"sec", kS},
                                               {"m", 60 * kS},
                                               {"min", 60 * kS},
                                               {"h", 3600 * kS},
                                               {"d", 86'400 * kS}});
  if (const auto ns = ParseScaled(text, kUnits)) return *ns;
  return Fail("\"{}\" is not a duration. Write one as 500ms, 5s or 2m", text);
}

Result<uint64_t> ParseSize(std::string_view text) {
  constexpr auto kUnits = std::to_array<Unit>({{"", 1},
                                               {"b", 1},
                                               {"k", 1 << 10},
                                               {"kb", 1 << 10},
                                               {"kib", 1 << 10},
                                               {"m", 1 << 20},
                                               {"mb", 1 << 20},
                                               {"mib", 1 << 20},
                                               {"g", 1 << 30},
                                               {"gb", 1 << 30},
                                               {"gib", 1 << 30}});
  if (const auto bytes = ParseScaled(text, kUnits)) return *bytes;
  return Fail("\"{}\" is not a size. Write one as 256K, 64M or 1G", text);
}

Result<uint64_t> ParseCount(std::string_view text) {
  constexpr auto kUnits = std::to_array<Unit>({{"", 1}, {"k", 1000}, {"m", 1'000'000}});
  if (const auto count = ParseScaled(text, kUnits)) return *count;
  return Fail("\"{}\" is not a count. Write one as 500, 100k or 2M", text);
}

std::string FormatDuration(uint64_t ns) { return FormatScaled(ns, 1000, {"ns", "us", "ms", "s"}); }

std::string FormatSize(uint64_t bytes) {
  return FormatScaled(bytes, 1024, {"B", "KiB", "MiB", "GiB"});
}

std::string Percentage(uint64_t part, uint64_t whole) {
  if (whole == 0) return "-";
  return fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string FormatWallTime(uint64_t ns) {
  const auto seconds = static_cast<time_t>(ns / kNsPerSecond);
  tm time{};
  gmtime_r(&seconds, &time);
  return fmt::format("{}-{:02}-{:02} {:02}:{:02}:{:02}.{:03} UTC", 1900 + time.tm_year,
                     time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec,
                     ns % kNsPerSecond / kNsPerMs);
}

}  // namespace pmud
