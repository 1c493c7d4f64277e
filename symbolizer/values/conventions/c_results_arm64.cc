#include <set>

#include "symbolizer/values/conventions/result_place.h"

namespace pmud {
namespace {

// Up to four floats of one size, and nothing else, each take a vector register.
bool IsHomogeneous(const std::vector<Scalar>& scalars, uint64_t bytes) {
  std::set<uint64_t> offsets;
  for (const Scalar& scalar : scalars) {
    if (!scalar.is_float || scalar.bytes != scalars[0].bytes) return false;
    offsets.insert(scalar.offset);
  }
  return !scalars.empty() && offsets.size() <= 4 && offsets.size() * scalars[0].bytes == bytes;
}

}  // namespace

const bool kPassesLargeValuesByAddress = true;

std::optional<ResultPlace> PlaceOfCResult(const std::vector<Scalar>& scalars, uint64_t bytes) {
  constexpr uint64_t kWord = 8;
  const bool are_floats = IsHomogeneous(scalars, bytes);
  if (!are_floats && bytes > 2 * kWord) return ResultPlace{.is_in_memory = true};
  ResultPlace place;
  const uint64_t step = are_floats ? scalars[0].bytes : kWord;
  for (uint64_t offset = 0; offset < bytes; offset += step)
    place.registers.push_back({.offset = offset, .bytes = step, .is_float = are_floats});
  return place;
}

}  // namespace pmud
