// The names that belong to the language, and mean the same live and in a replay. A name of the
// program's or of a capture's may hide them.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "expr/compile/operand.h"

namespace pmud {

inline constexpr std::array<std::string_view, 7> kConstantNames{"true", "false",   "null",   "NULL",
                                                                "nil",  "nullptr", "nullopt"};

// Returns nothing unless the name is one of kConstantNames.
std::optional<Number> ConstantNamed(std::string_view name);

// Whether the name stands for something that is known only once a call has ended, and so needs -r.
bool IsNameOfCallEnd(std::string_view name);

// The type of `ended`, which is an enum.
pb::Field EndingType();

}  // namespace pmud
