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

// Exact, so that "0.1s" is 100,000,000 ns. Refuses a fraction of the smallest unit.
std::optional<uint64_t> ParseScaled(std::string_view text, std::span<const Unit> units) {
  constexpr size_t kMaxDecimals = 12;
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  if (number.empty()) return std::nullopt;
  std::string_view suffix = text.substr(number.size());
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  const auto unit = std::find_if(units.begin(), units.end(), [suffix](const Unit& known) {
    return known.name.size() == suffix.size() &&
           strncasecmp(known.name.data(), suffix.data(), suffix.size()) == 0;
  });

  const size_t point = std::min(number.find('.'), number.size());
  const std::string_view decimals = number.substr(std::min(point + 1, number.size()));
  const auto digits = ParseNumber<uint64_t>(std::string(number.substr(0, point)).append(decimals));
  if (unit == units.end() || !digits || decimals.size() > kMaxDecimals) return std::nullopt;
  uint64_t divisor = 1;
  for (size_t i = 0; i < decimals.size(); ++i) divisor *= 10;
  const __uint128_t product = __uint128_t{*digits} * unit->size;
  if (product % divisor != 0 || product / divisor > UINT64_MAX) return std::nullopt;
  return static_cast<uint64_t>(product / divisor);
}

// To three digits.
std::string Scaled(uint64_t number, double step, const std::array<const char*, 4>& units) {
  if (number < 1000) return fmt::format("{}{}", number, units[0]);
  auto value = static_cast<double>(number);
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= step;
  return fmt::format("{:.{}f}{}", value, value < 9.995 ? 2 : (value < 99.95 ? 1 : 0), units[unit]);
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

std::string FormatDuration(uint64_t ns) { return Scaled(ns, 1000, {"ns", "us", "ms", "s"}); }

std::string FormatSize(uint64_t bytes) { return Scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB"}); }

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
