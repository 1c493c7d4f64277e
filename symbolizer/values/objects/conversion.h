// Gives a value the TYPE that the user wrote after it, as in `-a n=arg0:u32` or `-a
// arg1:bytes[16]`. The names of the TYPEs are in kNamedTypes, in expr/capture_syntax.cc.
#pragma once

#include <optional>

#include "expr/compile/operand.h"

namespace pmud {

// `count` is the N of TYPE[N]. The errors are whole sentences without a position.
Result<Operand> ConvertToType(const Operand& operand, const pb::Field& type,
                              std::optional<Term> count, OpBuilder& ops);

}  // namespace pmud
