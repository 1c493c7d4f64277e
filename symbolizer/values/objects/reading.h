// Decides from an object's type what kind of value it is: a number, a string or an array. This is
// what `-a name` captures, and what `name` means in a filter.
//
// To make pmud show another type:
//  - for a number, extend SourceType::AsNumber in types/source_type.cc;
//  - for a library's string, container or smart pointer, add its layout to types/library_types.cc;
//  - for anything else that is text or an array, add a case to AsBlob in reading.cc;
//  - for a new TYPE of `-a EXPR:TYPE`, see conversion.h.
#pragma once

#include <optional>

#include "expr/compile/operand.h"
#include "symbolizer/values/objects/object.h"

namespace pmud {

// Wraps an object for the expression compiler, which reads it when it knows how it is used.
Operand AsOperand(Object object);
// Returns null unless the operand came from AsOperand. The result lives as long as the operand.
const Object* ObjectIn(const Operand& operand);

// Reads the object's first bytes as a number of this type, whatever its own type is.
Number ReadAs(const Object& object, const pb::Field& type, OpBuilder& ops);

// Returns nothing unless the object is a string, or an array of numbers whose end is known.
std::optional<Blob> AsBlob(const Object& object, OpBuilder& ops);

// As the length of a MemoryRange, this sets no limit.
inline constexpr Term kNoLimit{.offset = -1};

// Describes `count` elements of a string, an array or a list. A negative count makes it unknown.
Blob CountedBlob(Term address, Term count, const pb::Field& type, OpBuilder& ops);

}  // namespace pmud
