// A part of an expression whose names have been looked up, and what the operators make of such.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "common/result.h"
#include "trace/model.h"

namespace pmud {

struct FilterTerm {
  pb::Field type;
  // An integer is extended to 64 bits, and a float has the bits of its own width.
  std::function<Value(const Sample&)> value;
  // Its value then needs no sample. A string is still as the parser left it, with its escapes.
  bool is_literal = false;
};

FilterTerm IntegerTerm(pb::Field::Kind kind,
                       std::function<std::optional<uint64_t>(const Sample&)> number);
FilterTerm IntegerLiteral(uint64_t number);
FilterTerm RealLiteral(double real);
FilterTerm StringLiteral(std::string text);

// The errors are whole sentences, which the caller places in the source.
Result<FilterTerm> Combine(std::string_view op, const FilterTerm& left, const FilterTerm& right);
Result<FilterTerm> ElementOf(const FilterTerm& blob, const FilterTerm& index);
// Whether it is neither 0 nor null.
Result<FilterTerm> TruthOf(const FilterTerm& term);

}  // namespace pmud
