// Finds an array's elements as its language does: from its own first index, in its own order of
// dimensions, and within its declared bounds. The errors are whole sentences.
#pragma once

#include "symbolizer/values/objects/object.h"

namespace pmud {

// Fails for an array whose elements are not where the variable is, but behind a descriptor.
Result<> CheckIsInPlace(const Object& array);

// An array, or what is left of one after some indexes, as one stretch of memory.
struct ArrayStretch {
  size_t dimensions = 1;
  // Unset if the array may run on.
  std::optional<uint64_t> bytes;
};
Result<ArrayStretch> StretchOf(const Object& array);

// A constant index outside the bounds is an error. Any other makes the element unknown.
Result<Object> ElementOf(const Object& array, Term index, OpBuilder& steps);

}  // namespace pmud
