// A variable of the traced program, or a part of one, that is yet to be read: where it is, and its
// type in the source. Going to a member or through a pointer gives another Object:
//
//   const Object request = Pointee(parameter, ops);
//   const Object port = MemberOf(request, member, ops);
//
// reading.h turns an Object into the ops that read it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "expr/ops/op_builder.h"
#include "symbolizer/values/locations/storage.h"
#include "symbolizer/values/types/members.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {

struct Object {
  Storage storage;
  SourceType type;
  // Where a bit field begins in its first byte, and its width. Any other object has 0 bits.
  uint32_t low_bit = 0;
  uint32_t bits = 0;
  // For an array of several dimensions, how many of its indexes have been given so far.
  size_t indexes = 0;
  // It is a struct that a pointer led to, or the last member of one. So the program may have
  // allocated more than its type says.
  bool may_extend = false;
};

Object MemberOf(const Object& record, const Member& member, OpBuilder& ops);

// Returns what a pointer or a reference points to.
Object Pointee(const Object& pointer, OpBuilder& ops);

// A reference stands for what it refers to. Any other object is returned as it is.
Object WithoutReferences(Object object, OpBuilder& ops);

}  // namespace pmud
