// The columns are written by hand, and must have the bytes that protobuf's own code would write.
#include "trace/sample_columns.h"

#include <gtest/gtest.h>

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
        columns.counters[1].AddVarying(number);
        counter.add_value_plus_one(number);
        columns.numbers.AddVarying(ZigZag(number));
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

}  // namespace
}  // namespace pmud
