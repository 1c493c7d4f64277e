#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "client/views/parts/json_parts.h"
#include "daemon/threads/counter_event.h"
#include "trace/totals/histogram.h"

namespace pmud {
namespace {

using ::testing::HasSubstr;

TEST(Histograms, HavePercentilesWithinASixteenth) {
  std::mt19937_64 random(3);  // NOLINT(cert-msc51-cpp)
  for (int round = 0; round < 200; ++round) {
    Histogram histogram;
    std::vector<uint64_t> values(1 + random() % 500);
    for (uint64_t& value : values) {
      value = random() >> (round % 2 == 0 ? random() % 64 : 50);
      histogram.Add(1, value, value);
    }
    std::sort(values.begin(), values.end());
    EXPECT_EQ(histogram.min_ns(), values.front());
    EXPECT_EQ(histogram.max_ns(), values.back());
    for (const uint32_t percent : {50, 99}) {
      const uint64_t exact = values[(values.size() * percent + 99) / 100 - 1];
      const uint64_t estimate = histogram.Percentile(percent);
      EXPECT_LE(std::max(exact, estimate) - std::min(exact, estimate), exact / 16);
    }
    for (const Histogram::Bar& bar : histogram.Bars()) {
      EXPECT_EQ(bar.count, std::count_if(values.begin(), values.end(), [&](uint64_t value) {
                  return value >= bar.from_ns && value < bar.to_ns;
                }));
    }
  }
}

TEST(Ratios, AreShownForEventsOfTheSameModeAndAreNullWhenOneIsUnknown) {
  pb::Header header;
  for (const char* name : {"cycles", "instructions", "instructions:u", "cache-references",
                           "cache-misses", "branches", "branch-misses"})
    header.add_counters(name);
  std::string json;
  SampleJsonWriter(header).AppendCounters({200, 300, 1, 50, 5, std::nullopt, 7}, json);
  EXPECT_THAT(json,
              HasSubstr(R"("ratios":{"ipc":1.5,"cache-miss-rate":0.1,"branch-miss-rate":null})"));
}

TEST(Overhead, GrowsWithTheProbesInsideACallAndNeverExceedsIt) {
  pb::Header header;
  header.mutable_returns()->mutable_trap()->set_ns(100);
  header.mutable_returns()->mutable_step()->set_ns(400);
  EXPECT_EQ(OverheadOf(header, {.duration_ns = 9000, .traps = 3, .steps = 1}, {})->ns, 700);
  EXPECT_EQ(OverheadOf(header, {.duration_ns = 90, .traps = 1}, {})->ns, 90);
  EXPECT_EQ(OverheadOf(header, {.ending = pb::ENDING_UNWOUND}, {}), std::nullopt);
}

// The codes are those of Intel's manual. libpfm4 is told which processor to describe.
TEST(VendorEvents, AreEncodedAsTheManualHasThem) {
  setenv("LIBPFM_FORCE_PMU", "skl", 1);
  const Result<CounterEvent> event = ParseCounterEvent("mem_load_retired.l3_miss:u");
  ASSERT_TRUE(event.ok()) << event.error().message;
  EXPECT_EQ(event->config & 0xffff, 0x20d1);
  EXPECT_TRUE(event->in_user && !event->in_kernel);
  EXPECT_EQ(ParseCounterEvent("BR_MISP_RETIRED:ALL_BRANCHES")->config & 0xff, 0xc5);
  EXPECT_FALSE(ParseCounterEvent("MEM_LOAD_RETIRED:L9_MISS").ok());
}

}  // namespace
}  // namespace pmud
