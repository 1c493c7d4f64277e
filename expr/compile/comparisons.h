// The meaning of ==, !=, <, <=, >, >=, ~ and !~, for integers, floats, strings and enums.
#pragma once

#include <optional>
#include <string_view>

#include "expr/compile/operand.h"

namespace pmud {

enum class Comparison { kEqual, kNotEqual, kLess, kAtMost, kGreater, kAtLeast, kGlob, kNotGlob };

// Returns nothing if the operator is not a comparison.
std::optional<Comparison> ComparisonNamed(std::string_view name);

// The result is 0 or 1. The errors are whole sentences without a position.
Result<Term> CompileComparison(Comparison comparison, const Operand& left, const Operand& right,
                               OpBuilder& ops);

}  // namespace pmud
