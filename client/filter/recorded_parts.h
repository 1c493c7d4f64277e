// Lets a filter on samples reach into contents, as in `len(ids) > 2` or `limit.Some == 5`.
//
// Each part that the filter reads becomes an input of the machine, and is found by its path:
//
//   const Operand ids = OperandOfContents(field, field_index, paths);  // When compiling.
//   const Value value = ValueAtPath(paths.list[input - paths.first_input], sample);
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "expr/compile/operand.h"
#include "trace/model.h"

namespace pmud {

struct PartPath {
  // What is wanted of the part at the end of the path.
  enum class Fact { kValue, kLength, kPresence, kVariant };

  // A copy, since a filter outlives the header that it was made for.
  pb::Field field;
  size_t field_index = 0;
  // Each step is an index, or the name of a member or a variant.
  std::vector<std::variant<uint64_t, std::string>> steps;
  Fact fact = Fact::kValue;
  // For kVariant. The value is the index of the variant's name in this.
  std::vector<std::string> variants;
};

struct PartPaths {
  // The number of the machine's input that the first path gives.
  uint32_t first_input = 0;
  std::vector<PartPath> list;
};

// `field` and `paths` must outlive the operand.
Operand OperandOfContents(const pb::Field& field, size_t field_index, PartPaths& paths);

// These return nothing unless `whole` is contents or a part of them, and has what is asked for.
std::optional<Operand> MemberOfContents(const Operand& whole, const std::string& name);
std::optional<Operand> TargetOfContents(const Operand& whole);

Value ValueAtPath(const PartPath& path, const Sample& sample);

}  // namespace pmud
