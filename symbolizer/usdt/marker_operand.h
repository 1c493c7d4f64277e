// A marker's argument is an operand as the assembler writes it, so each processor has a parser.
#pragma once

#include <string_view>

#include "symbolizer/usdt/markers.h"

namespace pmud {

// Returns nothing unless the text names one.
std::optional<uint32_t> VectorRegisterNamed(std::string_view text);

// Sets `sum`, `is_loaded` and `low_bit`. Returns false if the operand is not understood.
bool ParseOperand(const ElfFile& file, const Marker& marker, std::string_view text,
                  MarkerArgument& out);

// Both parsers use this. It adds text such as "16+table" to `sum`: numbers, and at most one symbol.
// The registers of `sum` must be set already.
bool ParseDisplacement(const ElfFile& file, const Marker& marker, std::string_view text, Sum& sum);

}  // namespace pmud
