// A cache with an entry for each stack or each thread of a trace.
//
// Millions of samples share a few stacks and threads, so a view works out what it needs of each
// only once. Their ids are small and dense, but are used again after a reset, which must clear the
// cache.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace pmud {

template <typename T>
class ById {
 public:
  // Calls `make` if there is no entry for `id` yet.
  template <typename Make>
  const T& Get(uint32_t id, Make make) {
    if (id >= values_.size()) values_.resize(id + 1);
    if (!values_[id]) values_[id] = make();
    return *values_[id];
  }
  void Clear() { values_.clear(); }

 private:
  std::vector<std::optional<T>> values_;
};

}  // namespace pmud
