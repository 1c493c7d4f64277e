#include "symbolizer/arch/frame_steps.h"
#include "symbolizer/arch/transfers_arm64.h"

namespace pmud {
namespace {

using StepKind = FrameStep::Kind;

std::vector<FrameStep> StepsOfTransfer(Word word, const Transfer& transfer) {
  std::vector<FrameStep> steps;
  const bool moves_words = transfer.bytes == sizeof(uint64_t);
  for (int i = 0; i < transfer.register_count && !word.moves_vector(); ++i) {
    const uint32_t reg = i == 0 ? word.rd() : word.rt2();
    if (reg == kSpOrZero) continue;
    if (moves_words) {
      const StepKind kind = transfer.loads ? StepKind::kLoad : StepKind::kStore;
      steps.push_back({kind, reg, word.rn(), transfer.offset + i * transfer.bytes});
    } else if (transfer.loads) {
      steps.push_back({StepKind::kOverwrite, reg});
    }
  }
  if (transfer.base_change)
    steps.push_back({StepKind::kSet, word.rn(), word.rn(), *transfer.base_change});
  return steps;
}

}  // namespace

std::vector<FrameStep> FrameStepsOf(std::string_view code) {
  const std::optional<Word> word = Word::At(code);
  if (!word) return {};
  if (const std::optional<Transfer> transfer = TransferOf(*word))
    return StepsOfTransfer(*word, *transfer);
  if (const std::optional<int64_t> addend = word->Addend())
    return {{StepKind::kSet, word->rd(), word->rn(), *addend}};
  // SVE's addvl and addpl add a multiple of the vector length, which only the processor knows.
  constexpr Encoding kAddVectorLength{0xffa0f000, 0x04205000};
  if (word->Is(kAddVectorLength) || MayWriteRd(*word)) return {{StepKind::kOverwrite, word->rd()}};
  return {};
}

}  // namespace pmud
