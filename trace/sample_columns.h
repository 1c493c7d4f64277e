// Builds the Samples message of proto/trace.proto directly in protobuf's wire format.
//
// The generated class would store each number, and then go over it twice more, to measure it and to
// write it. This writes each number once.
#pragma once

#include <google/protobuf/wire_format_lite.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/trace.pb.h"

namespace pmud {

// The content of a packed repeated field of integers.
class PackedColumn {
 public:
  PackedColumn() = default;
  PackedColumn(const PackedColumn&) = delete;  // It points into its own memory.

  void Add(uint64_t value) {
    if (next_ >= full_at_) [[unlikely]]
      Reserve(1);
    next_ = Write(value, next_);
  }

  // Adds `value_of(row)` for each of the rows.
  template <typename Row, typename ValueOf>
  void AddEach(std::span<const Row> rows, ValueOf value_of) {
    Reserve(rows.size());
    uint8_t* next = next_;
    for (const Row& row : rows) next = Write(std::invoke(value_of, row), next);
    next_ = next;
  }

  void AddRepeated(uint64_t value, size_t times);

  // For a column that stays empty for as long as every sample has the usual value. `earlier` is the
  // number of samples before this one.
  void AddUnlessAllAre(uint64_t usual, uint64_t value, size_t earlier) {
    if (empty()) {
      if (value == usual) return;
      AddRepeated(usual, earlier);
    }
    Add(value);
  }

  bool empty() const { return next_ == bytes_.data(); }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(bytes_.data()), reinterpret_cast<const char*>(next_)};
  }
  // Keeps the memory.
  void Clear() { next_ = bytes_.data(); }

 private:
  static constexpr uint64_t kSmallestOfTwoBytes = 1 << 7;
  static constexpr uint64_t kSmallestOfThreeBytes = 1 << 14;

  // Returns the end of what it has written.
  static uint8_t* Write(uint64_t value, uint8_t* to) {
    if (value >= kSmallestOfThreeBytes) [[unlikely]]
      return google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, to);
    // Times and ids take one byte or two at random, and a branch between those would be slow.
    const uint64_t has_second_byte = value >= kSmallestOfTwoBytes ? 1 : 0;
    to[0] = value | has_second_byte << 7;
    to[1] = value >> 7;
    return to + 1 + has_second_byte;
  }

  // Makes room for so many more values of any size.
  void Reserve(size_t values);

  std::vector<uint8_t> bytes_;
  uint8_t* next_ = nullptr;
  // A value of any size fits if it begins before this.
  uint8_t* full_at_ = nullptr;
};

// What a column of the type sint64 stores for a number.
inline uint64_t ZigZag(uint64_t number) {
  return google::protobuf::internal::WireFormatLite::ZigZagEncode64(static_cast<int64_t>(number));
}

// The members are the fields of pb::Samples.
struct SampleColumns {
  explicit SampleColumns(size_t counter_count) : counters(counter_count) {}

  PackedColumn time_delta_ns;
  PackedColumn probe;
  PackedColumn thread;
  PackedColumn cpu;
  PackedColumn address_delta;
  PackedColumn stack;
  std::vector<PackedColumn> counters;
  PackedColumn count;
  PackedColumn value_states;
  PackedColumn numbers;
  PackedColumn ending;
  PackedColumn duration_ns;
  PackedColumn on_cpu_ns_plus_one;
  PackedColumn traps;
  PackedColumn steps;
  PackedColumn age_ns_plus_one;
  PackedColumn tail_caller_plus_one;
  PackedColumn hooks;
  PackedColumn goroutine;

  void AddBlob(std::string_view blob);
  void AddAggregate(const pb::Aggregate& aggregate);
  void AddWhy(const pb::Why& why);

  // Appends the field `samples` of a pb::Batch to `batch`, and empties the columns.
  void MoveTo(std::string& batch);

 private:
  // These three have whole fields, with their tags.
  std::string blobs_;
  std::string aggregates_;
  std::string whys_;
  std::string message_;
};

}  // namespace pmud
