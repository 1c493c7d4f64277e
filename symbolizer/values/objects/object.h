// What a part of an expression stands for while it is compiled.
#pragma once

#include <string>
#include <variant>

#include "symbolizer/values/types/members.h"
#include "symbolizer/values/types/source_type.h"
#include "symbolizer/values/locations/storage.h"

namespace pmud {

// An integer is extended to 64 bits. A float has the bits of its own width.
struct Number {
  Term term;
  pb::Field type = NumberType(pb::Field::KIND_SIGNED);
  // It is an integer register of a call, so if the user says that it is a float, that is elsewhere.
  bool is_from_abi = false;
};

// A string, a buffer or an array that is yet to be read.
struct Blob {
  Span span;
  pb::Field type;
  bool is_comm = false;
  PointerList list;  // if the type is one
};

// Something of the program's that is yet to be read.
struct Object {
  Storage storage;
  SourceType type;
  // Of a bit field.
  uint32_t low_bit = 0;
  uint32_t bits = 0;
  // Of an array of several dimensions: how many indexes have been given.
  size_t indexes = 0;
  // It is a struct that a pointer led to, or the end of one, so more may have been allocated.
  bool may_run_on = false;
};

// A double or a string is a literal.
using Operand = std::variant<Number, Blob, Object, double, std::string>;

Width WidthOf(const pb::Field& type);

Object MemberOf(const Object& record, const Member& member, OpBuilder& steps);
// What a pointer points to.
Object Pointee(const Object& pointer, OpBuilder& steps);
Object WithoutReferences(Object object, OpBuilder& steps);

// The errors are whole sentences, which the caller places in the source.

// Reads an Object as its type says: as a Number, or as a Blob. Others stay as they are.
Result<Operand> Simplify(const Operand& operand, OpBuilder& steps);
// A char* is then its address, not its text.
Result<Number> ToNumber(const Operand& operand, OpBuilder& steps);

// As the user says. `count` is the N of TYPE[N].
Result<Operand> Convert(const Operand& operand, const pb::Field& type,
                        const std::optional<Number>& count, OpBuilder& steps);

}  // namespace pmud
