// The meaning of the operators: which operands each accepts, the type of its result, and its ops.
// docs/values.md states the same rules for users.
//
// The errors are whole sentences without a position, which the compiler adds.
#pragma once

#include <string_view>

#include "expr/compile/operand.h"

namespace pmud {

// `name` is any binary operator that the parser knows.
Result<Number> ApplyBinaryOperator(std::string_view name, const Operand& left, const Operand& right,
                                   OpBuilder& ops);

// `name` is -, ~ or !.
Result<Operand> ApplyUnaryOperator(std::string_view name, const Operand& operand, OpBuilder& ops);

// Compiles whole[index].
Result<Operand> ApplyIndex(const Operand& whole, Term index, OpBuilder& ops);

// Compiles len(whole).
Result<Term> LengthOf(const Operand& whole, OpBuilder& ops);
Error HasNoLength();

// Returns how many bytes the text has before its NUL, as it is at the ReadTime. It stops one
// character past kMaxMeasuredCharacters.
Term MeasureText(const MemoryRange& text, uint32_t character_bytes, OpBuilder& ops);

// The error of ApplyIndex for an operand that cannot be indexed.
Error HasNoElements();

}  // namespace pmud
