// Takes a type apart into the integers and floats that it is made of. Calling conventions decide by
// those which registers a value goes in.
#pragma once

#include <optional>
#include <vector>

#include "symbolizer/values/types/source_type.h"

namespace pmud {

struct Scalar {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  bool is_float = false;
  // It is only ever 0 or 1, so a compiler may leave the other bits of its register unset.
  bool is_one_bit = false;
  bool is_bit_field = false;
  // It is an element of an array that has several.
  bool is_in_long_array = false;
};

// They are in the order of their declarations, and those of a union overlap. Returns nothing if
// there are more than any registers could hold, or if a part is a vector or is not described.
std::optional<std::vector<Scalar>> ScalarsOf(const SourceType& type);

// C++ passes and returns a class in memory unless copying and destroying it are trivial. Returns
// nothing if the debug info does not tell.
std::optional<bool> IsTrivialForCalls(const SourceType& type);

}  // namespace pmud
