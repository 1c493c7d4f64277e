#include "symbolizer/patches/stubs_arm64.h"

#include <algorithm>
#include <array>
#include <map>

#include "abi/patches.h"
#include "symbolizer/arch/instruction.h"

namespace pmud {
namespace {

// adrp counts in these, whatever the size of the kernel's pages is.
constexpr uint64_t kAdrpPageBytes = 4096;
constexpr uint32_t kScratchRegister = 16;

constexpr Encoding kCallThroughRegister{0xfffffc1f, 0xd63f0000};  // blr

// In these, the fields that vary are 0.
constexpr uint32_t kB = 0x14000000;
constexpr uint32_t kBr = 0xd61f0000;
constexpr uint32_t kAdrp = 0x90000000;
constexpr uint32_t kAddImmediate = 0x91000000;
constexpr uint32_t kLoad64 = 0xf9400000;
constexpr uint32_t kPushX16AndLink = 0xa9bf7bf0;  // stp x16, x30, [sp, #-16]!
constexpr uint32_t kPopX16AndLink = 0xa8c17bf0;   // ldp x16, x30, [sp], #16

constexpr uint32_t RegisterFields(uint32_t rd, uint32_t rn) { return rd | rn << 5; }

uint32_t BranchBetween(Address from, Address to) {
  constexpr uint32_t kDistanceBits = (1U << 26) - 1;
  return kB | ((to - from) / kInstructionBytes & kDistanceBits);
}

bool IsAdrp(Word word) { return word.Is(arm64::kAdrOrAdrp) && word.Bit(31); }

bool IsConditionalBranch(Word word) {
  return word.Is(arm64::kBranchOnFlags) || word.Is(arm64::kCompareAndBranch) ||
         word.Is(arm64::kTestBitAndBranch);
}

// The same conditional branch, which now only skips the instruction after it.
uint32_t SkippingOne(Word word) {
  const int width = word.Is(arm64::kTestBitAndBranch) ? 14 : 19;
  const uint32_t distance_bits = ((1U << width) - 1) << 5;
  return (word.bits & ~distance_bits) | 2U << 5;
}

// For a load of a literal, the load of the same kind from an address in a register. It is 0 for a
// prefetch.
uint32_t LoadLike(Word literal) {
  constexpr std::array<uint32_t, 4> kIntegerLoads{0xb9400000, kLoad64, 0xb9800000};    // w, x, sw
  constexpr std::array<uint32_t, 4> kVectorLoads{0xbd400000, 0xfd400000, 0x3dc00000};  // s, d, q
  return (literal.moves_vector() ? kVectorLoads : kIntegerLoads)[literal.Field(30, 2)];
}

class Arm64StubWriter {
 public:
  Arm64StubWriter(const ElfFile& file, size_t hook_count, sym::Patches& patches)
      : file_(file), hook_count_(hook_count), patches_(patches), out_(*patches.mutable_stubs()) {
    patches_.set_lowest_address(UINT64_MAX);
    patches_.mutable_hook_clusters()->Resize(static_cast<int>(hook_count), 0);
  }

  // A jump from a stub always leads to the file's own code, so no window depends on another.
  void WriteWindow(Address address, const std::vector<int>& hooks) {
    const std::string_view original = file_.CodeAt(address).substr(0, kInstructionBytes);
    const uint32_t cluster = patches_.windows_size();
    sym::Window& window = *patches_.add_windows();
    window.set_offset(static_cast<uint64_t>(file_.OffsetOf(address).value_or(FileOffset{})));
    window.set_address(address);
    window.set_original(std::string(original));
    window.set_cluster(cluster);
    AppendBytes(*window.mutable_jump(), BranchBetween(address, here()));
    NoteReach(address);

    window.add_instructions(0);
    window.add_copies(here());
    for (const int hook : hooks) {
      patches_.set_hook_clusters(hook, cluster);
      WriteHook(hook);
    }
    window.add_after_hooks(here());
    WriteCopy(*Word::At(original), address);
  }

 private:
  // The stubs come after the handler's address, which takes the room of a hook, and the hooks.
  Address here() const { return (1 + hook_count_) * sizeof(pmud_hook) + out_.size(); }

  void Write(uint32_t instruction) { AppendBytes(out_, instruction); }

  // agent/entry_arm64.S shows these instructions.
  void WriteHook(int index) {
    const Address hook = (1 + index) * sizeof(pmud_hook);
    Write(kPushX16AndLink);
    WriteAdrp(kScratchRegister, hook);
    WriteAddOfOffset(kScratchRegister, hook);
    WriteAdrp(kLinkRegister, 0);
    Write(kLoad64 | RegisterFields(kLinkRegister, kLinkRegister));
    Write(kCallThroughRegister.value | RegisterFields(0, kLinkRegister));
    Write(kPopX16AndLink);
  }

  void WriteCopy(Word word, Address address) {
    const Address next = address + kInstructionBytes;
    const Instruction decoded = *DecodeFlow(file_.CodeAt(address), address);
    if (decoded.flow == Instruction::Flow::kCall) {
      // The callee must return to the original code, where it has unwind rules and landing pads.
      WriteAddressInFile(kLinkRegister, next);
      if (!decoded.destination) return Write(kBr | RegisterFields(0, word.rn()));
    } else if (IsConditionalBranch(word)) {
      Write(SkippingOne(word));
      WriteBranchToFile(next);
    }
    if (decoded.destination) return WriteBranchToFile(*decoded.destination);

    if (const std::optional<Address> operand = OperandRelativeToPc(word, address)) {
      WriteUseOfOperand(word, *operand);
    } else {
      Write(word.bits);
    }
    if (decoded.flow == Instruction::Flow::kNext) WriteBranchToFile(next);
  }

  void WriteUseOfOperand(Word word, Address operand) {
    const bool is_load = word.Is(arm64::kLoadLiteral);
    if (is_load && word.moves_vector()) {
      Write(kPushX16AndLink);
      WriteAddressInFile(kScratchRegister, operand);
      Write(LoadLike(word) | RegisterFields(word.rd(), kScratchRegister));
      Write(kPopX16AndLink);
      return;
    }
    const bool has_no_effect = word.rd() == kSpOrZero || (is_load && LoadLike(word) == 0);
    if (has_no_effect) return;
    WriteAddressInFile(word.rd(), operand);
    if (is_load) Write(LoadLike(word) | RegisterFields(word.rd(), word.rd()));
  }

  void WriteAddressInFile(uint32_t reg, Address address) {
    patches_.add_file_references(out_.size());
    WriteAdrp(reg, address);
    if (address % kAdrpPageBytes != 0) WriteAddOfOffset(reg, address);
  }

  void WriteAdrp(uint32_t reg, Address address) {
    const uint64_t pages = address / kAdrpPageBytes - here() / kAdrpPageBytes;
    Write(kAdrp | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5 | reg);
  }

  void WriteAddOfOffset(uint32_t reg, Address address) {
    const uint32_t offset = address % kAdrpPageBytes;
    Write(kAddImmediate | offset << 10 | RegisterFields(reg, reg));
  }

  void WriteBranchToFile(Address destination) {
    patches_.add_file_references(out_.size());
    Write(BranchBetween(here(), destination));
    NoteReach(destination);
  }

  // An adrp reaches much further than a branch, so only branches limit where the stubs can be.
  void NoteReach(Address address) {
    patches_.set_lowest_address(std::min(patches_.lowest_address(), address));
    patches_.set_highest_address(std::max(patches_.highest_address(), address));
  }

  const ElfFile& file_;
  const size_t hook_count_;
  sym::Patches& patches_;
  std::string& out_;
};

}  // namespace

std::optional<Address> OperandRelativeToPc(Word word, Address address) {
  if (word.Is(arm64::kLoadLiteral)) return address + word.imm19() * kInstructionBytes;
  if (!word.Is(arm64::kAdrOrAdrp)) return std::nullopt;
  const int64_t distance = 4 * word.imm19() + word.Field(29, 2);
  return IsAdrp(word) ? (address / kAdrpPageBytes + distance) * kAdrpPageBytes : address + distance;
}

bool CanRunFromStub(Word word, Address address, bool may_call) {
  // A thread that sleeps, traps or is cancelled there must have a pc that its program knows.
  if (word.Is(arm64::kRaiseException) || word.Is(arm64::kUndefined)) return false;
  // Each of these is a part of a sequence that must not be broken up.
  if (word.Is(arm64::kLoadOrStoreExclusive) || word.Is(arm64::kMemoryCopyOrSet)) return false;
  if (word.Is(arm64::kCall)) return may_call;
  if (word.Is(kCallThroughRegister)) return may_call && word.rn() != kLinkRegister;
  // This leaves out the calls that authenticate.
  constexpr Encoding kJumpOrReturn{0xfea00000, 0xd6000000};
  if (word.Is(arm64::kBranchToRegister)) return word.Is(kJumpOrReturn);
  // The stub may be further from an adrp's page, by as much as a branch can reach.
  constexpr int64_t kMaxOperandDistance = (int64_t{4} << 30) - 2 * PMUD_JUMP_REACH_BYTES;
  const Address operand = OperandRelativeToPc(word, address).value_or(address);
  return std::abs(static_cast<int64_t>(operand - address)) < kMaxOperandDistance;
}

void WriteArm64Stubs(const ElfFile& file, std::span<const Address> places, sym::Patches& patches) {
  if (places.empty()) return;
  std::map<Address, std::vector<int>> hooks_by_place;
  for (size_t hook = 0; hook < places.size(); ++hook)
    hooks_by_place[places[hook]].push_back(static_cast<int>(hook));
  Arm64StubWriter writer(file, places.size(), patches);
  for (const auto& [address, hooks] : hooks_by_place) writer.WriteWindow(address, hooks);
}

}  // namespace pmud
