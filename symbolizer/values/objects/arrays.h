// Finds an array's elements as its language does: from its own first index, in its own order of
// dimensions, and within its declared bounds. The errors are whole sentences without a position.
#pragma once

#include <optional>

#include "common/result.h"
#include "symbolizer/values/objects/object.h"

namespace pmud {

// Fails for an array such as Fortran's a(:), whose variable is only a descriptor of its elements.
Result<> CheckHasNoDescriptor(const SourceType& type);

// The size of an array, or of the part of one that some of its indexes select.
struct ArrayExtent {
  size_t dimensions = 1;
  // This is unset if the array has no declared end.
  std::optional<uint64_t> bytes;
};

// Fails if the elements are not next to each other in memory.
Result<ArrayExtent> ArrayExtentOf(const Object& array);

// A constant index outside the bounds is an error. Any other index there makes the element unknown.
Result<Object> ElementOfArray(const Object& array, Term index, OpBuilder& ops);

}  // namespace pmud
