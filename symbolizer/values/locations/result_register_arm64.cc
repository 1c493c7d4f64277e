#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/values/locations/result_register.h"

namespace pmud {
namespace {

constexpr Encoding kBranchOrSystem{0x1c000000, 0x14000000};
constexpr int kLoadBit = 22;

bool IsSimpleLoadOrStore(Word word) {
  return word.Is(arm64::kLoadOrStoreUnsignedOffset) || word.Is(arm64::kLoadOrStoreSignedOffset);
}

// Some of these fields may be parts of a constant, so this errs towards true.
bool MayName(Word word, uint32_t reg) {
  if (word.rd() == reg || word.rn() == reg) return true;
  if (word.Is(arm64::kLoadOrStorePair)) return word.rt2() == reg;
  if (word.Is(arm64::kDataProcessingImmediate) || IsSimpleLoadOrStore(word)) return false;
  return word.rm() == reg || (word.rt2() == reg && !word.Is(arm64::kMoveRegister));
}

// This errs towards false.
bool SurelyReads(Word word, uint32_t reg, bool is_vector) {
  constexpr Encoding kAddOrSubWithAnyFlags{0x1f000000, 0x11000000};
  constexpr Encoding kMoveFloat{0xff3ffc00, 0x1e204000};
  const bool is_pair = word.Is(arm64::kLoadOrStorePair);
  const bool is_store =
      is_pair ? !word.Bit(kLoadBit) : IsSimpleLoadOrStore(word) && word.Field(kLoadBit, 2) == 0;
  if (is_store && word.moves_vector() == is_vector &&
      (word.rd() == reg || (is_pair && word.rt2() == reg)))
    return true;
  if (is_vector) return word.Is(kMoveFloat) && word.rn() == reg;
  if (word.Is(arm64::kMoveRegister)) return word.rm() == reg;
  if (word.Is(arm64::kCompareAndBranch) || word.Is(arm64::kTestBitAndBranch))
    return word.rd() == reg;
  const bool has_rn = is_pair || IsSimpleLoadOrStore(word) || word.Is(kAddOrSubWithAnyFlags) ||
                      word.Is(arm64::kLogicalImmediate) || word.Is(arm64::kDataProcessingRegister);
  return has_rn && word.rn() == reg;
}

// Whether the code reads the register before it branches, or does anything that may change it.
bool BeginsByReading(std::string_view code, uint32_t reg, bool is_vector) {
  constexpr uint64_t kMaxBytes = 64 * kInstructionBytes;
  code = code.substr(0, kMaxBytes);
  for (uint64_t at = 0; const std::optional<Word> word = Word::At(code, at);
       at += kInstructionBytes) {
    if (SurelyReads(*word, reg, is_vector)) return true;
    if (word->Is(arm64::kHint)) continue;
    if (word->Is(kBranchOrSystem) || word->rd() == reg) return false;
    if (word->Is(arm64::kLoadOrStorePair) && word->rt2() == reg) return false;
  }
  return false;
}

bool OnlyComputes(Word word, uint32_t reg) {
  // With this bit, arithmetic may be there for its flags.
  constexpr int kSetsFlagsBit = 29;
  constexpr Encoding kMoveOrLogical{0x1f000000, 0x12000000};
  if (word.Is(arm64::kMoveRegister) || word.Is(kMoveOrLogical)) return word.rd() == reg;
  if (word.is_data_processing()) return word.rd() == reg && !word.Bit(kSetsFlagsBit);
  if (word.moves_vector() || !word.Bit(kLoadBit)) return false;
  if (word.Is(arm64::kLoadOrStorePair)) return word.rd() == reg || word.rt2() == reg;
  return word.rd() == reg && IsSimpleLoadOrStore(word);
}

}  // namespace

const std::array<uint32_t, 2> kIntegerResultRegisters{0, 1};
const uint32_t kResultAddressRegister = kIndirectResultRegister;

// The first argument comes in the result's register, so a function may return it untouched.
bool NeverSetsResult(std::string_view /*code*/, uint64_t /*address*/, ResultKind /*kind*/) {
  return false;
}

bool SetsResult(std::string_view code, ResultKind kind) {
  if (kind == ResultKind::kFloat) return false;
  const uint32_t reg = kIntegerResultRegisters[kind == ResultKind::kInteger ? 0 : 1];
  bool is_set = false;
  for (uint64_t at = 0; const std::optional<Word> word = Word::At(code, at);
       at += kInstructionBytes) {
    if (word->Is(arm64::kReturnThroughLink) && is_set) return true;
    if (word->Is(arm64::kHint) ||
        (word->Addend() && word->rn() == kSpOrZero && word->rd() == kSpOrZero))
      continue;
    if (word->Is(kBranchOrSystem)) {
      is_set = false;
    } else if (MayName(*word, reg)) {
      is_set = OnlyComputes(*word, reg);
    }
  }
  return false;
}

bool UsesResult(std::string_view code, ResultKind kind) {
  return BeginsByReading(code, kind == ResultKind::kSecondInteger ? 1 : 0,
                         kind == ResultKind::kFloat);
}

bool ReadsResultAddress(std::string_view code) {
  return BeginsByReading(code, kIndirectResultRegister, /*is_vector=*/false);
}

}  // namespace pmud
