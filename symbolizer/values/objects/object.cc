#include "symbolizer/values/objects/object.h"

namespace pmud {

Object MemberOf(const Object& record, const Member& member, OpBuilder& ops) {
  Storage around = record.storage;
  for (const VirtualBase& base : member.virtual_bases) {
    const Term derived = around.From(base.vtable_pointer_offset).AddressOf(ops);
    const Term vtable = ops.Load(derived, {});
    const Term distance = ops.Load(vtable.Plus(-base.bytes_before), {});
    around = Storage::InMemory(ops.Add(derived, distance));
  }
  if (!member.has_known_offset)
    around = Storage::Nowhere("its place is computed in a way that pmud cannot follow");
  return {.storage = around.From(member.offset),
          .type = member.type,
          .low_bit = member.low_bit,
          .bits = member.bits,
          .may_extend = record.may_extend && member.is_last};
}

Object Pointee(const Object& pointer, OpBuilder& ops) {
  const SourceType target = pointer.type.Target();
  return {.storage = Storage::InMemory(pointer.storage.Read(ops, {})),
          .type = target,
          .may_extend = target.is_record()};
}

Object WithoutReferences(Object object, OpBuilder& ops) {
  // In damaged debug info, a reference may refer to itself.
  constexpr int kMaxReferences = 4;
  for (int i = 0; i < kMaxReferences && object.type.is_reference(); ++i)
    object = Pointee(object, ops);
  return object;
}

}  // namespace pmud
