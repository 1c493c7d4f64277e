// Puts strings, buffers, arrays and lists back together. An engine sends each in chunks, ahead of
// its hit, and the chunks of different threads' hits may be interleaved in the ring.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "abi/values.h"

namespace pmud {

class ValueChunks {
 public:
  // A hit may be lost after its chunks were sent, so beyond this the oldest values are dropped.
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  // `serial` stands for the chunk's hit.
  void Add(uint64_t serial, const pmud_value_chunk& chunk);
  // Returns the values of the hit that has this serial number, by their index. One that lacks a
  // chunk is shorter than the hit says.
  std::vector<std::string> Take(uint64_t serial);

 private:
  // The values of one hit.
  struct Pending {
    uint64_t arrival = 0;  // a key of serials_by_arrival_
    size_t bytes = 0;
    std::vector<std::string> blobs;
    // A value's chunks come one after another, so only one element of one list is ever open.
    uint8_t open_blob = 0;
    size_t element_start = 0;
  };

  static void Append(const pmud_value_chunk& chunk, Pending& pending);

  std::map<uint64_t, Pending> by_serial_;
  std::map<uint64_t, uint64_t> serials_by_arrival_;
  uint64_t arrivals_ = 0;
  size_t bytes_ = 0;
};

}  // namespace pmud
