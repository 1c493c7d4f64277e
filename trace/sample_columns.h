// Builds the Samples message of proto/trace.proto directly in protobuf's wire format.
//
// The generated class would store each number, and then go over it twice more, to measure it and to
// write it. This writes each number once.
#pragma once

#include <google/protobuf/wire_format_lite.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/trace.pb.h"

namespace pmud {

// The content of a packed repeated field of integers.
class Column {
 public:
  Column() = default;
  Column(const Column&) = delete;  // It points into its own memory.

  // This is quickest for a column whose values nearly all take one byte.
  void Add(uint64_t value) {
    if (value < kSmallestOfTwoBytes && next_ < full_at_) [[likely]] {
      *next_++ = value;
    } else {
      AddOfAnySize(value);
    }
  }

  // Times and ids take one byte or two at random, and a branch between those would be slow.
  void AddVarying(uint64_t value) {
    if (value >= kSmallestOfThreeBytes || next_ >= full_at_) [[unlikely]] {
      AddOfAnySize(value);
      return;
    }
    const uint64_t has_second_byte = value >= kSmallestOfTwoBytes ? 1 : 0;
    uint8_t* const first = next_;
    next_ += 1 + has_second_byte;
    first[0] = value | has_second_byte << 7;
    first[1] = value >> 7;
  }

  // For a column that stays empty for as long as every sample has the usual value. `earlier` is the
  // number of samples before this one.
  void AddUnlessAllAre(uint64_t usual, uint64_t value, size_t earlier) {
    if (next_ == bytes_.data()) {
      if (value == usual) return;
      AddRepeated(usual, earlier);
    }
    Add(value);
  }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(bytes_.data()), reinterpret_cast<const char*>(next_)};
  }
  // Keeps the memory.
  void Clear() { next_ = bytes_.data(); }

 private:
  static constexpr uint64_t kSmallestOfTwoBytes = 1 << 7;
  static constexpr uint64_t kSmallestOfThreeBytes = 1 << 14;

  void AddOfAnySize(uint64_t value);
  void AddRepeated(uint64_t value, size_t times);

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

  Column time_delta_ns;
  Column probe;
  Column thread;
  Column cpu;
  Column address_delta;
  Column stack;
  std::vector<Column> counters;
  Column count;
  Column value_states;
  Column numbers;
  Column ending;
  Column duration_ns;
  Column on_cpu_ns_plus_one;
  Column traps;
  Column steps;
  Column age_ns_plus_one;
  Column tail_caller_plus_one;
  Column hooks;

  void AddBlob(std::string_view blob);
  void AddAggregate(const pb::Aggregate& aggregate);

  // Appends the field `samples` of a pb::Batch to `batch`, and empties the columns.
  void MoveTo(std::string& batch);

 private:
  // These two have whole fields, with their tags.
  std::string blobs_;
  std::string aggregates_;
  std::string message_;
};

}  // namespace pmud
