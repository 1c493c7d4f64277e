// Holds strings, buffers and arrays from the arrival of their pieces to that of their hit.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "abi/bpf/records.h"

namespace pmud {

class ValueChunks {
 public:
  // The hit may be lost, so the oldest are dropped when there are more than this.
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  void Add(const pmud_value_chunk& piece);
  // By slot. A value that lacks a piece is shorter than its slot says.
  std::vector<std::string> Take(uint64_t serial);

 private:
  struct Entry {
    uint64_t age = 0;
    size_t bytes = 0;
    std::vector<std::string> blobs;
    // A value's pieces come together, so only one element of a list is ever open.
    uint8_t slot = 0;
    size_t element_start = 0;
  };

  std::map<uint64_t, Entry> by_serial_;
  std::map<uint64_t, uint64_t> serials_by_age_;
  uint64_t next_age_ = 0;
  size_t bytes_ = 0;
};

}  // namespace pmud
