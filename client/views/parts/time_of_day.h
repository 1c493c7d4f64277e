// Converts between the samples' clock and the time of day, by which a sample can be matched with a
// line of a log. The time zone is the user's, as TZ or /etc/localtime gives it.
//
// A trace reads the wall clock once, at its start. So its times of day do not jump if that clock is
// set while it runs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proto/trace.pb.h"

namespace pmud {

// Returns the nanoseconds since 1970 for a time on the samples' clock.
uint64_t WallNsOf(const pb::Header& header, uint64_t time_ns);

// Returns text such as "14:03:07.250123". `decimals` is from 1 to 9.
std::string TimeOfDayText(const pb::Header& header, uint64_t time_ns, int decimals = 6);
// Returns "2026-01-31 14:03:07.250123".
std::string DateAndTimeText(const pb::Header& header, uint64_t time_ns);
// Returns "2026-01-31T14:03:07.250123456+01:00", as RFC 3339 has it.
std::string TimestampText(const pb::Header& header, uint64_t time_ns);

// What a page needs to tell the time as the functions above do.
struct LocalClock {
  uint64_t since_midnight_ns = 0;
  std::string zone;  // Such as "CET".
};
LocalClock LocalClockAt(uint64_t wall_ns);

// A time of day as the user typed it.
struct TimeOfDay {
  // It counts from 1970 if there is a date, and otherwise from midnight.
  uint64_t ns = 0;
  bool has_date = false;
};

// Parses "14:03", "14:03:07.25" and all that this file prints. A date may be followed by a zone,
// which is "Z", "UTC" or an offset.
std::optional<TimeOfDay> ParseTimeOfDay(std::string_view text);

// Returns the time on the samples' clock. A time without a date is on the day on which the trace
// began, or on the next if it would then lie more than 12 hours before the trace.
uint64_t SampleTimeOf(const pb::Header& header, const TimeOfDay& time);

}  // namespace pmud
