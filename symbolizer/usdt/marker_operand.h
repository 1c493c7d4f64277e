// A marker's argument is an operand as the assembler writes it, so each processor has a parser.
#pragma once

#include <string_view>

#include "symbolizer/usdt/markers.h"

namespace pmud {

bool IsVectorRegister(std::string_view text);
bool ParseOperand(const ElfFile& file, const Marker& marker, std::string_view text,
                  MarkerArgument& out);

// For those parsers. Adds numbers and at most one symbol to `sum`: "16+table".
bool ParseDisplacement(const ElfFile& file, const Marker& marker, std::string_view text, Sum& sum);

}  // namespace pmud
