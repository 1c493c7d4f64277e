#include "symbolizer/arch/atomic_sequences.h"
#include "symbolizer/arch/decoding_arm64.h"

namespace pmud {
namespace {

// The architecture promises progress only to a sequence that is no longer than this.
constexpr size_t kMaxAtomicSequenceBytes = 128;

enum class Exclusive { kNeither, kLoad, kStore };

// Returns which of the two comes first, from `at` on in steps of `step`.
Exclusive NearestExclusive(std::string_view code, size_t at, int64_t step) {
  // This has the bits of an exclusive pair, but is a whole operation.
  constexpr Encoding kCompareAndSwapPair{0xbfa00000, 0x08200000};
  for (size_t bytes = 0; bytes < kMaxAtomicSequenceBytes; bytes += kInstructionBytes, at += step) {
    const std::optional<Word> word = Word::At(code, at);
    if (!word || word->Is(arm64::kReturnThroughLink)) break;
    if (!word->Is(arm64::kLoadOrStoreExclusive) || word->Is(kCompareAndSwapPair)) continue;
    const bool loads = word->Bit(22);
    return loads ? Exclusive::kLoad : Exclusive::kStore;
  }
  return Exclusive::kNeither;
}

}  // namespace

bool IsInAtomicSequence(std::string_view code, size_t at) {
  constexpr int64_t kStep = kInstructionBytes;
  return NearestExclusive(code, at - kStep, -kStep) == Exclusive::kLoad &&
         NearestExclusive(code, at, kStep) == Exclusive::kStore;
}

}  // namespace pmud
