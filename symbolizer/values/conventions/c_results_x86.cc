#include <algorithm>

#include "symbolizer/values/conventions/result_place.h"

namespace pmud {

const bool kPassesLargeValuesByAddress = false;

// System V takes a value apart into words. One that has only floats goes into a vector register.
std::optional<ResultPlace> PlaceOfCResult(const std::vector<Scalar>& scalars, uint64_t bytes) {
  constexpr uint64_t kWord = 8;
  // A long double is returned on the x87's stack.
  const auto is_long_double = [](const Scalar& own) { return own.is_float && own.bytes > kWord; };
  if (std::ranges::any_of(scalars, is_long_double)) return std::nullopt;
  const auto is_unaligned = [](const Scalar& own) {
    return !own.is_bit_field && own.offset % own.bytes != 0;
  };
  if (bytes > 2 * kWord || std::ranges::any_of(scalars, is_unaligned))
    return ResultPlace{.is_in_memory = true};

  ResultPlace place;
  for (uint64_t word = 0; word < bytes; word += kWord) {
    std::optional<bool> is_float;
    for (const Scalar& scalar : scalars) {
      if (scalar.offset < word + kWord && scalar.offset + scalar.bytes > word)
        is_float = is_float.value_or(true) && scalar.is_float;
    }
    if (is_float)
      place.registers.push_back({.offset = word, .bytes = kWord, .is_float = *is_float});
  }
  return place;
}

}  // namespace pmud
