#include "client/views/parts/time_of_day.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

#include "common/clock.h"
#include "common/text.h"
#include "trace/model.h"

namespace pmud {
namespace {

constexpr int kDecimalsOfNs = 9;

tm LocalTimeOf(uint64_t wall_ns) {
  const auto seconds = static_cast<time_t>(wall_ns / kNsPerSecond);
  tm time{};
  localtime_r(&seconds, &time);
  return time;
}

uint64_t SecondsSinceMidnight(const tm& time) {
  return (time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec;
}

// `format` is strftime's, and must end with the seconds.
std::string LocalTimeText(uint64_t wall_ns, const char* format, int decimals) {
  const tm time = LocalTimeOf(wall_ns);
  std::array<char, 64> text{};
  const size_t size = strftime(text.data(), text.size(), format, &time);
  const std::string fraction = fmt::format("{:09}", wall_ns % kNsPerSecond);
  return fmt::format("{}.{}", std::string_view(text.data(), size), fraction.substr(0, decimals));
}

// Each of these two moves `text` past what it has read, if that is there.
bool TakeTimeFields(const char*& text, const char* format, tm& time) {
  tm changed = time;
  const char* rest = strptime(text, format, &changed);
  if (rest == nullptr) return false;
  time = changed;
  text = rest;
  return true;
}

uint64_t TakeFractionNs(const char*& text) {
  if (*text != '.' && *text != ',') return 0;
  std::string digits(text + 1, std::strspn(text + 1, "0123456789"));
  text += 1 + digits.size();
  digits.resize(kDecimalsOfNs, '0');
  return *ParseNumber<uint64_t>(digits);
}

// Returns the seconds since 1970, or nothing if the zone is malformed or the date does not exist.
std::optional<int64_t> SecondsOfDate(tm time, const char* zone) {
  const int day = time.tm_mday;
  int64_t seconds = 0;
  if (*zone == '\0') {
    time.tm_isdst = -1;
    seconds = mktime(&time);
  } else {
    const bool has_zone = TakeTimeFields(zone, " UTC", time) || TakeTimeFields(zone, " %z", time);
    if (!has_zone || *zone != '\0') return std::nullopt;
    const int64_t offset = time.tm_gmtoff;
    seconds = timegm(&time) - offset;
  }
  // Both functions turn February 30 into a day in March.
  const bool fits = seconds >= 0 && seconds < static_cast<int64_t>(INT64_MAX / kNsPerSecond);
  return time.tm_mday == day && fits ? std::optional(seconds) : std::nullopt;
}

uint64_t WallNsOnDayOf(uint64_t day_wall_ns, int days_later, uint64_t since_midnight_ns) {
  const auto seconds = static_cast<int>(since_midnight_ns / kNsPerSecond);
  tm time = LocalTimeOf(day_wall_ns);
  time.tm_mday += days_later;
  time.tm_hour = seconds / 3600;
  time.tm_min = seconds / 60 % 60;
  time.tm_sec = seconds % 60;
  time.tm_isdst = -1;
  return std::max<time_t>(mktime(&time), 0) * kNsPerSecond + since_midnight_ns % kNsPerSecond;
}

}  // namespace

uint64_t WallNsOf(const pb::Header& header, uint64_t time_ns) {
  return header.start_wall_ns() + time_ns - header.start_time_ns();
}

std::string TimeOfDayText(const pb::Header& header, uint64_t time_ns, int decimals) {
  return LocalTimeText(WallNsOf(header, time_ns), "%T", decimals);
}

std::string DateAndTimeText(const pb::Header& header, uint64_t time_ns) {
  return LocalTimeText(WallNsOf(header, time_ns), "%F %T", /*decimals=*/6);
}

std::string TimestampText(const pb::Header& header, uint64_t time_ns) {
  const uint64_t wall_ns = WallNsOf(header, time_ns);
  const int64_t offset_minutes = LocalTimeOf(wall_ns).tm_gmtoff / 60;
  return fmt::format("{}{}{:02}:{:02}", LocalTimeText(wall_ns, "%FT%T", kDecimalsOfNs),
                     offset_minutes < 0 ? '-' : '+', std::abs(offset_minutes) / 60,
                     std::abs(offset_minutes) % 60);
}

LocalClock LocalClockAt(uint64_t wall_ns) {
  const tm time = LocalTimeOf(wall_ns);
  return {SecondsSinceMidnight(time) * kNsPerSecond + wall_ns % kNsPerSecond, time.tm_zone};
}

std::optional<TimeOfDay> ParseTimeOfDay(std::string_view text) {
  const std::string terminated(text);
  const char* rest = terminated.c_str();
  tm time{};
  const bool has_date = TakeTimeFields(rest, "%FT", time) || TakeTimeFields(rest, "%F ", time);
  if (!TakeTimeFields(rest, "%H:%M", time)) return std::nullopt;
  const bool has_seconds = TakeTimeFields(rest, ":%S", time);
  const uint64_t fraction_ns = has_seconds ? TakeFractionNs(rest) : 0;
  if (!has_date) {
    if (*rest != '\0') return std::nullopt;
    return TimeOfDay{.ns = SecondsSinceMidnight(time) * kNsPerSecond + fraction_ns};
  }
  const std::optional<int64_t> seconds = SecondsOfDate(time, rest);
  if (!seconds) return std::nullopt;
  return TimeOfDay{.ns = *seconds * kNsPerSecond + fraction_ns, .has_date = true};
}

uint64_t SampleTimeOf(const pb::Header& header, const TimeOfDay& time) {
  constexpr uint64_t kHalfADayNs = kNsPerSecond * 12 * 3600;
  uint64_t wall_ns = time.ns;
  if (!time.has_date) {
    const uint64_t first_ns = FirstWallNs(header);
    wall_ns = WallNsOnDayOf(first_ns, /*days_later=*/0, time.ns);
    if (wall_ns + kHalfADayNs < first_ns)
      wall_ns = WallNsOnDayOf(first_ns, /*days_later=*/1, time.ns);
  }
  // The samples' clock begins at the machine's boot, and has no earlier times.
  const uint64_t sum_ns = wall_ns + header.start_time_ns();
  return sum_ns - std::min(sum_ns, header.start_wall_ns());
}

}  // namespace pmud
