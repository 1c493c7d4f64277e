// What `results` means in an expression: all the results of a Go function, which an index selects.
#pragma once

#include <vector>

#include "expr/compile/operand.h"
#include "symbolizer/values/objects/object.h"

namespace pmud {

Operand AsResultList(std::vector<Object> results);

// Returns null unless the operand came from AsResultList. The result lives as long as the operand.
const std::vector<Object>* ResultListIn(const Operand& operand);

}  // namespace pmud
