// What the handling of every sample needs to know of its probe's fields, in a few words. The header
// has the same facts, but behind several pointers for each field.
#pragma once

#include <cstdint>

#include "trace/model.h"

namespace pmud {

struct FieldLayout {
  explicit FieldLayout(const pb::Probe& probe) {
    static_assert(kMaxFields <= 64);
    for (const pb::Field& field : probe.fields()) {
      const uint64_t bit = uint64_t{1} << count;
      if (!field.missing().empty()) missing_bits_ |= bit;
      if (IsBlob(field)) blob_bits_ |= bit;
      ++count;
    }
  }

  bool is_always_missing(size_t field) const { return (missing_bits_ >> field) % 2 != 0; }
  bool is_blob(size_t field) const { return (blob_bits_ >> field) % 2 != 0; }

  size_t count = 0;

 private:
  uint64_t missing_bits_ = 0;
  uint64_t blob_bits_ = 0;
};

}  // namespace pmud
