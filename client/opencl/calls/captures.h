// Reads a sample's captured values by the names that client/opencl/functions.cc gives them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string_view>

#include "trace/model.h"

namespace pmud {

class ClCaptures {
 public:
  // For one probe, the position of each field by its name.
  using Index = boost::unordered_flat_map<std::string_view, int>;

  static Index IndexOf(const pb::Probe& probe) {
    Index index;
    for (int i = 0; i < probe.fields_size(); ++i) index.emplace(probe.fields(i).name(), i);
    return index;
  }

  ClCaptures(const pb::Probe& probe, const Index& index, const Sample& sample)
      : probe_(probe), index_(index), sample_(sample) {}

  // Whether the probed function has this capture at all.
  bool Has(std::string_view name) const { return index_.contains(name); }

  // Returns null if the function has no such capture.
  const pb::Field* FieldOf(std::string_view name) const {
    const auto found = index_.find(name);
    return found == index_.end() ? nullptr : &probe_.fields(found->second);
  }

  // The value is unknown if the function has no such capture.
  Value operator[](std::string_view name) const {
    const auto found = index_.find(name);
    return found == index_.end() ? Value() : sample_.values[found->second];
  }

  // Returns 0 if the value is unknown.
  uint64_t Number(std::string_view name) const {
    const Value value = (*this)[name];
    return value.is_known() ? value.number : 0;
  }

 private:
  const pb::Probe& probe_;
  const Index& index_;
  const Sample& sample_;
};

}  // namespace pmud
