// Where a calling convention puts a result. results.cc chooses the convention.
#pragma once

#include <optional>
#include <vector>

#include "symbolizer/values/types/scalars.h"

namespace pmud {

struct ResultPlace {
  // The caller passes the address to write the result to.
  bool is_in_memory = false;
  // Otherwise each of these takes the next result register of its kind.
  std::vector<Scalar> registers;
};

// By the processor's convention for C. `scalars` are those of a type of this size that is trivial
// to copy. c_results_x86.cc and c_results_arm64.cc implement it.
std::optional<ResultPlace> PlaceOfCResult(const std::vector<Scalar>& scalars, uint64_t bytes);

// The same for any type of C or C++. Returns nothing if the debug info does not tell.
std::optional<ResultPlace> PlaceByC(const SourceType& type);

// Whether an argument that would be a result in memory is passed by its address, and not on the
// stack.
extern const bool kPassesLargeValuesByAddress;

// By the rules that rustc has for its own convention. Returns nothing where those depend on what
// the debug info does not tell, or on the release.
std::optional<ResultPlace> PlaceOfRustResult(const SourceType& type);

}  // namespace pmud
