// Adding up samples, as both the client's views and the daemon's metrics do.
#include "trace/totals/totals.h"

#include <gtest/gtest.h>

#include <bit>

namespace pmud {
namespace {

// A trace of whole calls with two counters, and one probe that has a field of each kind.
class AddingUp : public ::testing::Test {
 protected:
  enum FieldIndex { kSignedField, kUnsignedField, kFloatField, kStringField };

  AddingUp() {
    header_.mutable_returns();
    header_.add_counters("cycles");
    header_.add_counters("instructions");
    pb::Probe& probe = *header_.add_probes();
    for (const pb::Field::Kind kind : {pb::Field::KIND_SIGNED, pb::Field::KIND_UNSIGNED,
                                       pb::Field::KIND_FLOAT, pb::Field::KIND_STRING}) {
      pb::Field& field = *probe.add_fields();
      field.set_kind(kind);
      field.set_bytes(8);
    }
  }

  static Sample Returned(uint64_t duration_ns) {
    return {.counters = {100, 200},
            .call = {.duration_ns = duration_ns, .on_cpu_ns = 10, .traps = 2}};
  }

  void AddValue(std::optional<int> field, Value value) {
    const std::array<Value, 4> values{value, value, value, value};
    const Sample sample{.values = values};
    totals_.Add(header_, sample);
    totals_.sum.Add(header_, sample, field);
  }

  pb::Header header_;
  SampleTotals totals_;
};

TEST_F(AddingUp, CallsThatTheKernelAddedUpCountAsTheSameCallsOneByOne) {
  for (const uint64_t ns : {1000, 1010, 1020}) totals_.Add(header_, Returned(ns));
  SampleTotals from_kernel;
  from_kernel.Add(header_, {.count = 3,
                            .counters = {300, 600},
                            .call = {.duration_ns = 3030, .on_cpu_ns = 30, .traps = 6},
                            .aggregate = Aggregate{.min_ns = 1000, .max_ns = 1020}});

  for (const SampleTotals& totals : {totals_, from_kernel}) {
    EXPECT_EQ(totals.count, 3);
    EXPECT_EQ(totals.call.duration_ns, 3030);
    EXPECT_EQ(totals.call.on_cpu_ns, 30);
    EXPECT_EQ(totals.call.traps, 6);
    EXPECT_EQ(totals.durations.Percentile(50), 1010);
    EXPECT_EQ(totals.CompleteCounters()[1], 600);
    EXPECT_EQ(totals.counters[1].known_hits, 3);
  }
}

TEST_F(AddingUp, AnUnknownPartIsNeverTakenForZero) {
  Sample partial = Returned(500);
  partial.counters[0].reset();
  partial.call.on_cpu_ns.reset();
  for (const Sample& sample : {Returned(500), partial, Returned(500)}) totals_.Add(header_, sample);

  EXPECT_EQ(totals_.call.on_cpu_ns, std::nullopt);
  EXPECT_EQ(totals_.CompleteCounters()[0], std::nullopt);
  EXPECT_EQ(totals_.CompleteCounters()[1], 600);
  EXPECT_EQ(totals_.counters[0].total, 200);
  EXPECT_EQ(totals_.counters[0].known_hits, 2);
}

TEST_F(AddingUp, CallsThatDidNotReturnAreCountedButNotMeasured) {
  totals_.Add(header_, {.call = {.ending = pb::ENDING_UNWOUND}});
  totals_.Add(header_, {.call = {.ending = pb::ENDING_PENDING, .age_ns = 70}});
  totals_.Add(header_, {.call = {.ending = pb::ENDING_PENDING, .age_ns = 50}});

  EXPECT_EQ(totals_.count, 3);
  EXPECT_EQ(totals_.not_returned[pb::ENDING_UNWOUND], 1);
  EXPECT_EQ(totals_.not_returned[pb::ENDING_PENDING], 2);
  EXPECT_EQ(totals_.max_age_ns, 70);
  EXPECT_EQ(totals_.durations.count(), 0);
  EXPECT_EQ(totals_.CompleteCounters()[0], std::nullopt);
}

TEST_F(AddingUp, IntegersStayExactBeyond64BitsAndBesideFloats) {
  AddValue(kUnsignedField, {pb::VALUE_KNOWN, UINT64_MAX});
  AddValue(kUnsignedField, {pb::VALUE_KNOWN, UINT64_MAX});
  AddValue(kSignedField, {pb::VALUE_KNOWN, static_cast<uint64_t>(-5)});
  AddValue(kFloatField, {pb::VALUE_KNOWN, std::bit_cast<uint64_t>(0.25)});
  totals_.sum.Add(header_, {.count = 9, .aggregate = Aggregate{.sum = -1}}, kSignedField);

  EXPECT_TRUE(totals_.sum.integer == 2 * __int128_t{UINT64_MAX} - 6);
  EXPECT_EQ(totals_.sum.real, 0.25);
  EXPECT_EQ(totals_.sum.wide_real, 0.25);
  EXPECT_EQ(totals_.sum.unknown_hits, 0);
}

TEST_F(AddingUp, HitsWithoutANumberAreLeftOutOfTheSum) {
  AddValue(kSignedField, {pb::VALUE_UNREADABLE});
  AddValue(kStringField, {pb::VALUE_KNOWN, 0, "text"});
  AddValue(std::nullopt, {pb::VALUE_KNOWN, 1});
  EXPECT_FALSE(totals_.has_sum());

  AddValue(kSignedField, {pb::VALUE_KNOWN, 0});
  EXPECT_TRUE(totals_.has_sum());
  EXPECT_EQ(totals_.sum.unknown_hits, 3);
}

TEST_F(AddingUp, CountsBelowAPowerOfTwoAreExact) {
  for (const uint64_t ns : {0, 1023, 1024, 2047, 2048}) totals_.Add(header_, Returned(ns));
  EXPECT_EQ(totals_.durations.CountBelow(1024), 2);
  EXPECT_EQ(totals_.durations.CountBelow(2048), 4);
  EXPECT_EQ(totals_.durations.CountBelow(4096), 5);
}

}  // namespace
}  // namespace pmud
