#include "client/views/parts/time_of_day.h"

#include <gtest/gtest.h>

#include "common/clock.h"

namespace pmud {
namespace {

constexpr uint64_t kMinuteNs = 60 * kNsPerSecond;
constexpr uint64_t kStartNs = 10'000 * kMinuteNs;

// Returns how many minutes after the start of a trace the typed time is. Both are in local time.
int64_t MinutesInto(const char* start, const char* typed) {
  pb::Header header;
  header.set_start_time_ns(kStartNs);
  header.set_start_wall_ns(ParseTimeOfDay(start).value().ns);
  const uint64_t time_ns = SampleTimeOf(header, ParseTimeOfDay(typed).value());
  return static_cast<int64_t>(time_ns - kStartNs) / static_cast<int64_t>(kMinuteNs);
}

TEST(ATimeWithoutADate, IsOnTheDayThatTheTraceSuggests) {
  EXPECT_EQ(MinutesInto("2026-01-31 14:03", "14:10"), 7);
  EXPECT_EQ(MinutesInto("2026-01-31 14:03", "14:00"), -3);
  EXPECT_EQ(MinutesInto("2026-01-31 23:50", "00:10"), 20);
  EXPECT_EQ(MinutesInto("2026-01-31 01:00", "20:00"), 19 * 60);
}

}  // namespace
}  // namespace pmud
