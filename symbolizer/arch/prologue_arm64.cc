#include <algorithm>
#include <array>
#include <bitset>
#include <set>

#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"
#include "symbolizer/arch/transfers_arm64.h"

namespace pmud {
namespace {

using Source = Spill::Source;
using Flow = Instruction::Flow;

constexpr int64_t kWordBytes = 8;

// What is known of a register's value. It is either the low `bytes` of something that the caller
// passed, as in Spill, or the address `cfa_offset` in the frame.
struct Content {
  Source source = Source::kUnknown;
  int64_t origin = 0;
  int64_t bytes = 0;
  std::optional<int64_t> cfa_offset;
};

// Whether it is `and wN, wM, #1` or `and wN, wM, #0xff`, as compilers apply to a bool or a char.
bool MasksLowBits(Word word) {
  const uint32_t highest_bit = word.Field(10, 3);
  return word.Is(arm64::kAndLowBits32) && (highest_bit == 0 || highest_bit == 7);
}

// Whether a Content or a Spill is all of the value that `reg` had at the function's entry.
template <typename ContentOrSpill>
bool IsEntryValueOf(uint32_t reg, const ContentOrSpill& value) {
  return value.source == Source::kRegister && value.origin == reg && value.bytes == kWordBytes;
}

// Runs a function's instructions symbolically: instead of a value, each register holds a note of
// where its value came from.
class FrameTracker {
 public:
  FrameTracker() {
    for (const uint32_t reg : ArgumentRegisters(/*is_go=*/false)) SetToEntryValue(reg);
    SetToEntryValue(kIndirectResultRegister);
    SetToEntryValue(kRegisters.fp);
    SetToEntryValue(kLinkRegister);
    registers_[kSpOrZero].cfa_offset = 0;
  }

  // For any instruction but a branch.
  void Run(Word word) {
    if (const std::optional<Transfer> transfer = TransferOf(word)) {
      RunTransfer(word, *transfer);
      return;
    }
    // Nearly all instructions of this group compute a vector register.
    constexpr uint32_t kFloatAndVectorGroup = 0b111;
    if (word.Field(25, 3) == kFloatAndVectorGroup) vectors_as_passed_[word.rd()] = false;
    if (MayWriteRd(word)) registers_[word.rd()] = ResultOf(word);
  }

  // A callee may change x0 to x18, and the call itself overwrites the link register.
  void RunCall() {
    constexpr uint32_t kCallerSavedRegisters = 19;
    std::fill_n(registers_.begin(), kCallerSavedRegisters, Content());
    registers_[kLinkRegister] = {};
  }

  // Returns nothing if it has lost track of the frame, the return address or the frame pointer.
  std::optional<FrameShape> Shape() const {
    const uint32_t base = registers_[kSpOrZero].cfa_offset ? kRegisters.sp : kRegisters.fp;
    if (!registers_[base].cfa_offset) return std::nullopt;
    FrameShape shape{.base = base, .cfa_offset = -*registers_[base].cfa_offset};
    if (!IsEntryValueOf(kLinkRegister, registers_[kLinkRegister])) {
      shape.return_address = SavedAt(kLinkRegister);
      if (!shape.return_address) return std::nullopt;
    }
    if (!IsEntryValueOf(kRegisters.fp, registers_[kRegisters.fp])) {
      shape.frame_pointer = SavedAt(kRegisters.fp);
      if (!shape.frame_pointer) return std::nullopt;
    }
    return shape;
  }

  const std::vector<Spill>& spills() const { return spills_; }

 private:
  void SetToEntryValue(uint32_t reg) { registers_[reg] = {Source::kRegister, reg, kWordBytes}; }

  // The CFA offset at which the register's value from the entry was first stored.
  std::optional<int64_t> SavedAt(uint32_t reg) const {
    for (const Spill& spill : spills_) {
      if (IsEntryValueOf(reg, spill)) return spill.cfa_offset;
    }
    return std::nullopt;
  }

  // What the instruction leaves in rd.
  Content ResultOf(Word word) const {
    if (const std::optional<int64_t> addend = word.Addend()) {
      const std::optional<int64_t> from = registers_[word.rn()].cfa_offset;
      if (!from) return {};
      return {.cfa_offset = *from + *addend};
    }
    if (word.Is(arm64::kMoveRegister))
      return LowBytes(word.rm(), word.is_64_bit() ? kWordBytes : 4);
    if (MasksLowBits(word)) {
      const uint32_t highest_bit = word.Field(10, 6);
      return LowBytes(word.rn(), highest_bit / 8 + 1);
    }
    return {};
  }

  // Here a `reg` of 31 is the zero register.
  Content LowBytes(uint32_t reg, int64_t bytes) const {
    Content content = reg == kSpOrZero ? Content() : registers_[reg];
    content.bytes = std::min(content.bytes, bytes);
    return content;
  }

  // What the last store at `offset` put there, unless a later store overlaps it.
  Content Reload(int64_t offset, int64_t bytes) const {
    if (offset >= 0) return {Source::kCallersStack, offset, bytes};
    for (auto spill = spills_.rbegin(); spill != spills_.rend(); ++spill) {
      if (spill->cfa_offset == offset)
        return {spill->source, spill->origin, std::min(spill->bytes, bytes)};
      const bool overlaps =
          spill->cfa_offset < offset + bytes && offset < spill->cfa_offset + spill->bytes;
      if (overlaps) break;
    }
    return {};
  }

  void Store(int64_t offset, int64_t bytes, const Content& content) {
    constexpr size_t kMaxSpills = 512;
    if (spills_.size() >= kMaxSpills) return;
    const int64_t known = content.bytes;
    if (known > 0) spills_.push_back({offset, known, content.source, content.origin});
    if (known < bytes) spills_.push_back({offset + known, bytes - known, Source::kUnknown});
  }

  void RunTransfer(Word word, const Transfer& transfer) {
    // Unset unless the base register is known to point into the stack.
    const std::optional<int64_t> base = registers_[word.rn()].cfa_offset;
    for (int i = 0; i < transfer.register_count; ++i) {
      const uint32_t reg = i == 0 ? word.rd() : word.rt2();
      const int64_t offset = base.value_or(0) + transfer.offset + i * transfer.bytes;
      if (transfer.loads) {
        if (word.moves_vector()) vectors_as_passed_[reg] = false;
        if (word.moves_vector() || reg == kSpOrZero) continue;
        registers_[reg] = base ? Reload(offset, transfer.bytes) : Content();
      } else if (base && word.moves_vector()) {
        const Content passed{Source::kVectorRegister, reg, transfer.bytes};
        Store(offset, transfer.bytes, vectors_as_passed_[reg] ? passed : Content());
      } else if (base) {
        Store(offset, transfer.bytes, LowBytes(reg, transfer.bytes));
      }
    }
    if (!transfer.base_change) return;
    registers_[word.rn()] = {};
    if (base) registers_[word.rn()].cfa_offset = *base + *transfer.base_change;
  }

  std::array<Content, 32> registers_;  // The last is sp.
  std::bitset<32> vectors_as_passed_ = (1 << kVectorArgumentRegisters) - 1;
  std::vector<Spill> spills_;  // In the order of the stores.
};

}  // namespace

std::vector<Spill> FindSpills(std::string_view code) {
  constexpr uint64_t kMaxBytes = 1024;
  FrameTracker tracker;
  for (uint64_t at = 0; at < std::min<uint64_t>(kMaxBytes, code.size()); at += kInstructionBytes) {
    const std::optional<Instruction> instruction = DecodeFlow(code.substr(at), at);
    if (!instruction || instruction->flow != Flow::kNext) break;
    tracker.Run(*Word::At(code, at));
  }
  return tracker.spills();
}

// Go saves the link register at the bottom of the frame, if there is a frame.
FrameShape PlainFrame(int64_t bytes) {
  FrameShape shape{.base = kRegisters.sp, .cfa_offset = bytes};
  if (bytes > 0) shape.return_address = -bytes;
  return shape;
}

// Searches for a path from the entry to `offset`. A compiler keeps the frame the same on every path
// to an instruction, so any one will do.
std::optional<FrameShape> FrameShapeAt(std::string_view code, uint64_t offset) {
  constexpr size_t kMaxInstructions = 16'384;
  struct Path {
    uint64_t next = 0;
    FrameTracker tracker;
  };
  std::set<uint64_t> seen;
  std::vector<Path> pending(1);
  while (!pending.empty()) {
    auto [at, tracker] = std::move(pending.back());
    pending.pop_back();
    for (; at < code.size() && seen.size() < kMaxInstructions && !seen.contains(at);
         at += kInstructionBytes) {
      seen.insert(at);
      const std::optional<Instruction> instruction = DecodeFlow(code.substr(at), at);
      if (!instruction) break;
      // An offset inside a call stands for its return address, so by then the call has run.
      if (instruction->flow == Flow::kCall && offset != at) tracker.RunCall();
      const bool contains_offset = offset - at < kInstructionBytes;
      if (contains_offset) return tracker.Shape();

      if (instruction->flow == Flow::kNext) {
        tracker.Run(*Word::At(code, at));
      } else if (instruction->flow == Flow::kJump) {
        pending.push_back({*instruction->destination, tracker});
        if (Decode(code.substr(at), at)->taken_when == Instruction::kAlways) break;
      } else if (instruction->flow != Flow::kCall) {
        break;
      }
    }
  }
  return std::nullopt;
}

std::span<const uint32_t> MicrosoftArgumentRegisters() { return {}; }
bool LooksLikeMicrosoftCode(std::string_view /*code*/) { return false; }

}  // namespace pmud
