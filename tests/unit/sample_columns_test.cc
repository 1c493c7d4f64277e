// The columns are written by hand, and must have the bytes that protobuf's own code would write.
#include "trace/sample_columns.h"

#include <gtest/gtest.h>

#include "tests/unit/random_trace.h"

namespace pmud {
namespace {

std::string BytesOf(SampleColumns& columns) {
  std::string batch;
  columns.MoveTo(batch);
  return batch;
}

TEST(SampleColumns, NumbersOfEverySizeAreWrittenAsProtobufWould) {
  SampleColumns columns(2);
  // The second batch reuses the memory of the first, and needs more.
  for (const int repeats : {1, 50}) {
    pb::Batch expected;
    pb::Samples& samples = *expected.mutable_samples();
    samples.add_counters();
    pb::CounterColumn& counter = *samples.add_counters();
    for (int i = 0; i < 64 * repeats; ++i) {
      const uint64_t power = uint64_t{1} << (i % 64);
      for (const uint64_t number : {power - 1, power, -power}) {
        columns.traps.Add(number);
        samples.add_traps(number);
        columns.counters[1].Add(number);
        counter.add_value_plus_one(number);
        columns.numbers.Add(ZigZag(number));
        samples.add_numbers(static_cast<int64_t>(number));
      }
      const std::string blob(i, 'x');
      columns.AddBlob(blob);
      samples.add_blobs(blob);
    }
    EXPECT_EQ(BytesOf(columns), expected.SerializeAsString());
  }
}

TEST(SampleColumns, AColumnBeginsOnlyWithItsFirstUnusualValue) {
  SampleColumns columns(0);
  pb::Batch expected;
  size_t earlier = 0;
  for (const uint64_t count : {1, 1, 300, 1}) {
    columns.count.AddUnlessAllAre(1, count, earlier);
    expected.mutable_samples()->add_count(count);
    columns.hooks.AddUnlessAllAre(0, 0, earlier);
    ++earlier;
  }
  EXPECT_EQ(BytesOf(columns), expected.SerializeAsString());
}

pb::Header HeaderOfCalls() {
  pb::Header header;
  header.mutable_returns();
  header.add_probes()->add_fields()->set_bytes(8);
  header.add_probes();
  pb::Probe& with_missing_field = *header.add_probes();
  with_missing_field.add_fields()->set_missing("it is optimised out");
  with_missing_field.add_fields()->set_bytes(8);
  return header;
}

void AddAsOrdinarySample(const PlainSamples& thread, const PlainSample& plain,
                         TraceEncoder& encoder) {
  const std::array<Value, 2> values{{{pb::VALUE_MISSING}, {pb::VALUE_KNOWN, plain.number}}};
  const std::array<size_t, 3> fields_by_probe{1, 0, 2};
  encoder.Add({.time_ns = plain.time_ns,
               .probe = plain.probe,
               .pid = thread.pid,
               .tid = thread.tid,
               .cpu = plain.cpu,
               .comm = thread.comm,
               .address = plain.address,
               .values = std::span(values).last(fields_by_probe.at(plain.probe)),
               .call = {.duration_ns = plain.duration_ns, .hooks = plain.hooks}});
}

TEST(SampleColumns, PlainSamplesGiveTheSamePacketAsOrdinaryOnes) {
  const pb::Header header = HeaderOfCalls();
  const NumberedFrames frames;
  TraceEncoder one_by_one(header, frames);
  TraceEncoder in_runs(header, frames);
  std::mt19937_64 random(7);
  const auto of_any_size = [&] { return random() >> (random() % 64); };
  for (uint32_t run = 0; run < 30; ++run) {
    // One of these begins the columns that most packets leave empty.
    SampleToEncode other{.probe = 1};
    if (run == 10) other = {.probe = 1, .count = 5, .call = {.age_ns = 3, .tail_caller = 0}};
    one_by_one.Add(other);
    in_runs.Add(other);

    std::vector<PlainSample> samples(random() % 200);
    const PlainSamples plain{.pid = 7, .tid = run % 3, .comm = "name", .samples = samples};
    for (PlainSample& sample : samples) {
      sample = {.time_ns = of_any_size(),
                .address = of_any_size(),
                .probe = static_cast<uint32_t>(run % 2 == 0 ? 0 : random() % 3),
                .cpu = static_cast<uint32_t>(random() % 300),
                .duration_ns = of_any_size(),
                .hooks = 1 + random() % 200,
                .number = of_any_size()};
      AddAsOrdinarySample(plain, sample, one_by_one);
    }
    in_runs.AddAll(plain);
  }
  std::string expected;
  std::string packet;
  ASSERT_TRUE(one_by_one.TakePacket(expected).ok());
  ASSERT_TRUE(in_runs.TakePacket(packet).ok());
  EXPECT_EQ(packet, expected);
}

TEST(SampleColumns, AStackIsKnownByItsNameUntilTheEncoderResets) {
  pb::Header header;
  header.add_probes();
  header.set_max_stack(8);
  const NumberedFrames source;
  TraceEncoder encoder(header, source, /*reset_bytes=*/1);
  const std::array<uint32_t, 2> frames{3, 4};
  EXPECT_EQ(encoder.FindStack(9).id, 0);
  encoder.Add({.frames = frames, .stack_name = encoder.FindStack(9)});
  EXPECT_EQ(encoder.FindStack(9).id, 1);
  EXPECT_EQ(encoder.FindStack(8).id, 0);

  std::string packet;
  ASSERT_TRUE(encoder.TakePacket(packet).ok());
  EXPECT_EQ(encoder.FindStack(9).id, 0);
}

}  // namespace
}  // namespace pmud
