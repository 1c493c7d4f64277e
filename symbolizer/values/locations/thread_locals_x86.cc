#include "symbolizer/values/locations/thread_locals.h"

namespace pmud {

int64_t BlockTableDistance(bool /*is_glibc*/) { return sizeof(Address); }

void ReadErrnoDistance(Term code, Term distance, OpBuilder& ops) {
  const auto has = [&](Term address, uint32_t bytes, uint64_t expected) {
    const Term found = ops.Load(address, {.bits = 8 * bytes});
    return ops.Apply(PMUD_CODE_EQUAL, found, Term::Constant(expected));
  };
  constexpr uint64_t kEndbr64 = 0xfa1e0ff3;
  const Term at = ops.Select(has(code, 4, kEndbr64), code.Plus(4), code);

  // glibc: mov ENTRY(%rip),%rax; add %fs:0,%rax
  const Term is_glibc =
      ops.Apply(PMUD_CODE_AND, has(at, 3, 0x058b48), has(at.Plus(7), 8, 0x2504034864));
  ops.If(is_glibc, [&] {
    const Term to_entry = ops.Load(at.Plus(3), {.bits = 32, .is_signed = true});
    ops.Assign(distance, ops.Load(ops.Add(at, to_entry).Plus(7), {}));
  });

  // musl: mov %fs:0,%rax; add $DISTANCE,%rax
  const Term is_musl =
      ops.Apply(PMUD_CODE_AND, has(at, 8, 0x25048b4864), has(at.Plus(9), 3, 0xc08348));
  ops.If(is_musl,
         [&] { ops.Assign(distance, ops.Load(at.Plus(12), {.bits = 8, .is_signed = true})); });
}

}  // namespace pmud
