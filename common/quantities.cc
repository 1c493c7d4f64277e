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

std::string FormatDuration(uint64_t ns) {
  if (ns < 1000) return fmt::format("{}ns", ns);
  auto value = static_cast<double>(ns) / 1000;
  const char* unit = "us";
  for (const char* larger : {"ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f}{}", value, value < 9.995 ? 2 : (value < 99.95 ? 1 : 0), unit);
}

}  // namespace pmud
