#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/values/locations/thread_locals.h"

namespace pmud {
namespace {

Term WordIs(Term word, Encoding encoding, OpBuilder& ops) {
  const Term masked = ops.Apply(PMUD_CODE_AND, word, Term::Constant(encoding.mask));
  return ops.Apply(PMUD_CODE_EQUAL, masked, Term::Constant(encoding.value));
}

Term BitsOf(Term word, uint32_t low_bit, Width width, OpBuilder& ops) {
  return ops.Apply(PMUD_CODE_SHIFT_RIGHT, word, Term::Constant(low_bit), width);
}

// Returns the address that an adrp at `at`, and an ldr from its result, load from.
Term LoadedAddress(Term at, Term adrp, Term ldr, OpBuilder& ops) {
  constexpr uint64_t kPageBytes = 4096;
  const Term high = BitsOf(adrp, 5, {.bits = 19, .is_signed = true}, ops);
  const Term pages = ops.Add(ops.Apply(PMUD_CODE_MULTIPLY, high, Term::Constant(4)),
                             BitsOf(adrp, 29, {.bits = 2}, ops));
  const Term page = ops.Add(ops.Apply(PMUD_CODE_AND, at, Term::Constant(-kPageBytes)),
                            ops.Apply(PMUD_CODE_MULTIPLY, pages, Term::Constant(kPageBytes)));
  const Term words = BitsOf(ldr, 10, {.bits = 12}, ops);
  return ops.Add(page, ops.Apply(PMUD_CODE_MULTIPLY, words, Term::Constant(sizeof(Address))));
}

}  // namespace

int64_t BlockTableDistance(bool is_glibc) { return is_glibc ? 0 : -int64_t{sizeof(Address)}; }

void ReadErrnoDistance(Term code, Term distance, OpBuilder& ops) {
  constexpr Encoding kAdrp{0x9f000000, 0x90000000};
  constexpr Encoding kSubtractFromX0{0xffc003ff, 0xd1000000};
  const auto word_at = [&](Term address) { return ops.Load(address, {.bits = 32}); };
  const Term at =
      ops.Select(WordIs(word_at(code), arm64::kHint, ops), code.Plus(kInstructionBytes), code);
  const Term first = word_at(at);
  const Term second = word_at(at.Plus(kInstructionBytes));
  const Term third = word_at(at.Plus(2 * kInstructionBytes));
  const auto are = [&](Encoding of_first, Encoding of_second, Encoding of_third) {
    const Term two =
        ops.Apply(PMUD_CODE_AND, WordIs(first, of_first, ops), WordIs(second, of_second, ops));
    return ops.Apply(PMUD_CODE_AND, two, WordIs(third, of_third, ops));
  };

  // glibc loads the distance from its GOT.
  ops.If(are(kAdrp, arm64::kLoadUnsignedOffset64, arm64::kReadThreadPointer),
         [&] { ops.Assign(distance, ops.Load(LoadedAddress(at, first, second, ops), {})); });
  // musl subtracts a constant.
  ops.If(are(arm64::kReadThreadPointer, kSubtractFromX0, arm64::kReturnThroughLink), [&] {
    ops.Assign(distance, ops.Apply(PMUD_CODE_SUBTRACT, {}, BitsOf(second, 10, {.bits = 12}, ops)));
  });
}

}  // namespace pmud
