// The meaning of the binary operators. The errors are whole sentences.
#pragma once

#include <string_view>

#include "symbolizer/values/objects/object.h"

namespace pmud {

Result<Number> ApplyOperator(std::string_view name, const Operand& left, const Operand& right,
                             OpBuilder& steps);

Number Truth(Term term);

}  // namespace pmud
