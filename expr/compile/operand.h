// What a part of an expression stands for while it is being compiled.
//
// Nothing is read before its use is known. In `name == "x"` a char* is text, and in `name != null`
// it is an address. So an operand may be a description of something that is yet to be read, which
// ReadValue, ToNumber or ToCondition turn into ops.
//
// The errors here are whole sentences without a position, which the compiler adds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "common/result.h"
#include "expr/ops/op_builder.h"
#include "proto/trace.pb.h"

namespace pmud {

// Types are described as a recording describes its fields.
pb::Field ScalarType(pb::Field::Kind kind, uint32_t bytes = 8);
inline pb::Field StringType() { return ScalarType(pb::Field::KIND_STRING, 1); }
Width WidthOf(const pb::Field& type);

// An integer is extended to 64 bits. A float has the bits of its own width.
struct Number {
  Term term;
  pb::Field type = ScalarType(pb::Field::KIND_SIGNED);
  // The calling convention gave it as an integer argument or result. If the user says that it is a
  // float, the value that they mean is in a vector register instead.
  bool is_from_abi = false;
  // That register's number, if the convention tells it.
  std::optional<uint32_t> vector_register;

  bool is_float() const { return type.kind() == pb::Field::KIND_FLOAT; }
  // It is unsigned and has 64 bits, so not all its values fit a signed number.
  bool is_unsigned_64() const { return type.kind() != pb::Field::KIND_SIGNED && type.bytes() == 8; }
};

// A string, a buffer, an array or a list that is yet to be read.
struct Blob {
  MemoryRange memory;
  pb::Field type;
  PointerList list;  // Used only if the type is a list.
  // If this is set, the blob is that input of the machine, and has no memory. See abi/ops.h.
  std::optional<uint32_t> input;

  static Blob OfInput(uint32_t input, pb::Field type) {
    return {.type = std::move(type), .input = input};
  }
};

struct RealLiteral {
  double value = 0;
};

// The text is as the parser left it, with a backslash before each character that is escaped.
struct StringLiteral {
  std::string text;
};

class ProgramObject;
using ObjectPointer = std::shared_ptr<const ProgramObject>;

using Operand = std::variant<Number, Blob, RealLiteral, StringLiteral, ObjectPointer>;

// A variable of the traced program, or a part of one, that is yet to be read. What that means
// depends on the debug info, so the symbolizer implements this. In a recording, contents are such.
class ProgramObject {
 public:
  virtual ~ProgramObject() = default;

  // Returns a Number or a Blob, as the type says. A char* is its text.
  virtual Result<Operand> ReadValue(OpBuilder& ops) const = 0;
  // Here a char* is its address.
  virtual Result<Number> ReadNumber(OpBuilder& ops) const = 0;
  virtual Result<Operand> Element(Term index, OpBuilder& ops) const = 0;

  // Returns how many elements it has.
  virtual Result<Term> Length(OpBuilder& ops) const = 0;
  // Returns a term that is 0 if it holds nothing. It is unset unless this is an interface, a smart
  // pointer or an optional.
  virtual std::optional<Term> Presence(OpBuilder& ops) const = 0;

  // Unset unless it is a number, an enum or a pointer.
  virtual std::optional<pb::Field> number_type() const = 0;
  // It points to something larger than a byte, so C would scale whatever is added to it.
  virtual bool is_typed_pointer() const = 0;
};

// Returns null if the operand is of another kind.
const ProgramObject* ProgramObjectIn(const Operand& operand);

// Reads a ProgramObject as a Number or a Blob. Any other operand stays as it is.
Result<Operand> ReadValue(const Operand& operand, OpBuilder& ops);

// A string in the target's memory counts as its address.
Result<Number> ToNumber(const Operand& operand, OpBuilder& ops);
// As ToNumber, but a float is refused.
Result<Number> ToInteger(const Operand& operand, OpBuilder& ops);
// As ToNumber, for a number of which it matters only whether it is 0. So this also accepts a string
// or an array that has no address to compute with, and gives 0 if that is null.
Result<Number> ToNullTest(const Operand& operand, OpBuilder& ops);
// As ToNullTest, but a float is refused.
Result<Number> ToCondition(const Operand& operand, OpBuilder& ops);

}  // namespace pmud
