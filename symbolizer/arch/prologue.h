// What a function's code shows of its calling convention. Each processor's prologue file has these.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace pmud {

// Those of a function's first parameters under Microsoft's convention. The caller also leaves a
// word for each above the return address. Empty where that convention has the default registers.
std::span<const uint32_t> MicrosoftArgumentRegisters();

// `code` is a whole function. This is a hint: it can be wrong either way.
bool LooksLikeMicrosoftCode(std::string_view code);

}  // namespace pmud
