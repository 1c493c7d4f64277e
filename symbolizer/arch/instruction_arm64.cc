#include <capstone/capstone.h>
#include <fmt/core.h>

#include <array>
#include <set>

#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/arch/instruction.h"

namespace pmud {

// The search for long branches finds all of them.
const uint64_t kShortReachBytes = 0;

namespace {

using Flow = Instruction::Flow;

bool IsPadding(Word word) { return word.Is(arm64::kNop) || word.Is(arm64::kBti); }

// Whether it is one of the hints that sign a pointer, or xpaclri, which strips a signature.
bool IsSigningHint(Word word) {
  enum Hint : uint32_t {
    kXpaclri = 7,
    kPacia1716 = 8,
    kPacib1716 = 10,
    kPaciaz = 24,
    kPacibsp = 27
  };
  if (!word.Is(arm64::kHint)) return false;
  const uint32_t hint = word.Field(5, 7);
  return hint == kXpaclri || hint == kPacia1716 || hint == kPacib1716 ||
         (hint >= kPaciaz && hint <= kPacibsp);
}

// Whether it is in one of the main groups that hold no instructions.
bool IsUnallocated(Word word) {
  const uint32_t group = word.Field(25, 4);
  if (group == 1 || group == 3) return true;
  // With bit 31, group 0 has the matrix instructions. Without it, it has only udf.
  return group == 0 && !word.Bit(31) && !word.Is(arm64::kUndefined);
}

uint64_t InstructionsAway(uint64_t address, int64_t count) {
  return address + count * kInstructionBytes;
}

std::optional<uint64_t> DestinationOf(Word word, uint64_t address) {
  if (word.Is(arm64::kBranchOrCall)) return InstructionsAway(address, word.imm26());
  if (word.Is(arm64::kBranchOnFlags) || word.Is(arm64::kCompareAndBranch))
    return InstructionsAway(address, word.imm19());
  if (word.Is(arm64::kTestBitAndBranch)) return InstructionsAway(address, word.imm14());
  return std::nullopt;
}

Flow FlowOf(Word word, bool has_destination) {
  if (has_destination) return word.Is(arm64::kCall) ? Flow::kCall : Flow::kJump;
  if (word.Is(arm64::kBranchToRegister)) {
    // br, blr, ret, and an unallocated encoding.
    constexpr std::array kByOpcode{Flow::kIndirectJump, Flow::kCall, Flow::kReturn, Flow::kStop};
    return kByOpcode[word.Field(21, 2)];
  }
  const bool traps = word.Is(arm64::kRaiseException) && !word.Is(arm64::kCallKernel);
  return traps || word.Is(arm64::kUndefined) ? Flow::kStop : Flow::kNext;
}

// This includes the instructions that the kernel refuses to probe, because the kernel reports no
// error for them if no process maps the file yet.
std::string_view HazardOf(Word word, Flow flow) {
  const bool authenticates = word.Is(arm64::kBranchToRegister) && word.Field(10, 6) != 0;
  if (authenticates) return "the kernel does not probe branches that authenticate";
  if (flow == Flow::kReturn && !word.Is(arm64::kReturnThroughLink))
    return "it does not return through the link register";
  if (word.Is(arm64::kLoadOrStoreExclusive))
    return "the kernel does not probe exclusive loads and stores";
  if (word.Is(arm64::kLoadLiteral)) return "the kernel refuses or miscomputes a load of a literal";
  if (word.Is(arm64::kConsistentBranch) || word.Is(arm64::kMemoryCopyOrSet))
    return "older kernels do not know it, and would run it wrongly";
  const bool is_harmless =
      word.Is(arm64::kReadThreadPointer) || IsPadding(word) || IsSigningHint(word);
  if (flow == Flow::kStop || (word.Is(arm64::kExceptionOrSystem) && !is_harmless))
    return "it cannot be single-stepped unnoticed";
  return {};
}

// Go's assembler builds large constants and addresses in x27, over several instructions. If a
// goroutine is preempted before the last of them, it begins again with the first. A trap is slow,
// so that is just where the signal for a preemption tends to arrive.
bool MayBeRepeatedByGo(Word word) {
  constexpr uint32_t kAssemblersRegister = 27;
  const bool is_adr = word.Is(arm64::kAdrOrAdrp) && !word.Bit(31);  // That one stands alone.
  return word.is_data_processing() && word.rd() == kAssemblersRegister && !is_adr;
}

// For Instruction::taken_when, the truth table of each single flag. They are packed in this order,
// from the lowest bit.
constexpr uint32_t kOverflow = 0xaaaaaaaa;
constexpr uint32_t kCarry = 0xcccccccc;
constexpr uint32_t kZero = 0xf0f0f0f0;
constexpr uint32_t kNegative = 0xff00ff00;
constexpr uint32_t kHasTestedBits = 0xffff0000;

// For b.cond. Bits 1 to 3 select the condition, and bit 0 negates it.
uint32_t ConditionOnFlags(Word word) {
  constexpr uint32_t kNotLess = ~(kNegative ^ kOverflow);
  constexpr std::array kConditions{
      kZero,              // eq
      kCarry,             // cs
      kNegative,          // mi
      kOverflow,          // vs
      kCarry & ~kZero,    // hi
      kNotLess,           // ge
      kNotLess & ~kZero,  // gt
  };
  const uint32_t index = word.Field(1, 3);
  if (index >= kConditions.size()) return Instruction::kAlways;  // Both al and nv mean always.
  const bool is_negated = word.Bit(0);
  return is_negated ? ~kConditions[index] : kConditions[index];
}

// For cbz, tbz and their negations: which bits of the register they test.
uint64_t TestedBits(Word word) {
  if (word.rd() == kSpOrZero) return 0;
  if (word.Is(arm64::kCompareAndBranch)) return word.is_64_bit() ? UINT64_MAX : UINT32_MAX;
  const uint32_t bit_number = 32 * word.Field(31, 1) + word.Field(19, 5);
  return uint64_t{1} << bit_number;
}

void NoteCondition(Word word, Instruction& out) {
  if (word.Is(arm64::kBranchOnFlags)) {
    out.taken_when = ConditionOnFlags(word);
  } else if (word.Is(arm64::kCompareAndBranch) || word.Is(arm64::kTestBitAndBranch)) {
    const bool jumps_unless_zero = word.Bit(24);
    out.taken_when = jumps_unless_zero ? kHasTestedBits : ~kHasTestedBits;
    out.tested_register = word.rd();
    out.tested_bits = TestedBits(word);
  } else {
    out.taken_when = Instruction::kAlways;
  }
}

// adrp yields only a page. The offset in that page comes with a later add or load that uses the
// same register. `code` begins with the adrp.
std::optional<uint64_t> CompleteAddress(std::string_view code, uint32_t reg, uint64_t page) {
  constexpr uint64_t kMaxInstructionsAhead = 24;
  for (uint64_t i = 1; i <= kMaxInstructionsAhead; ++i) {
    const std::optional<Word> next = Word::At(code, i * kInstructionBytes);
    if (!next) break;
    if (next->rn() != reg) continue;
    if (const std::optional<int64_t> addend = next->Addend()) return page + *addend;
    if (next->Is(arm64::kLoadUnsignedOffset64)) return page + sizeof(uint64_t) * next->imm12();
  }
  return std::nullopt;
}

// The address that `word`, the first instruction of `code`, reads or computes.
std::optional<uint64_t> ReferredAddress(std::string_view code, Word word, uint64_t address) {
  constexpr uint64_t kPageBytes = 4096;
  if (word.Is(arm64::kLoadLiteral)) return InstructionsAway(address, word.imm19());
  if (!word.Is(arm64::kAdrOrAdrp)) return std::nullopt;
  // The distance's two lowest bits have a field of their own.
  const int64_t distance = 4 * word.imm19() + word.Field(29, 2);
  const bool counts_pages = word.Bit(31);
  if (!counts_pages) return address + distance;
  return CompleteAddress(code, word.rd(), (address / kPageBytes + distance) * kPageBytes);
}

// Whether a probe at a function's entry needs the value that the register has there.
bool MattersAtEntry(uint32_t reg, bool is_go) {
  constexpr uint32_t kGoClosure = 26;
  constexpr uint32_t kGoroutine = 28;
  const bool is_argument = reg < ArgumentRegisters(is_go).size();
  // The frame pointer, the link register and the stack pointer lead to the caller.
  if (is_argument || reg >= kRegisters.fp) return true;
  if (is_go) return reg == kGoClosure || reg == kGoroutine;
  return reg == kIndirectResultRegister;
}

// Sets the fields that say what it does to memory, to the stack and to the arguments.
void NoteEffects(Word word, bool is_go, Instruction& out) {
  out.does_nothing = IsPadding(word);
  out.reads_memory = word.Is(arm64::kLoadOrStore);
  const std::optional<int64_t> addend = word.Addend();
  if (addend && word.rd() == kSpOrZero && word.rn() == kSpOrZero) {
    out.keeps_arguments = true;
    out.stack_growth = static_cast<int32_t>(-*addend);
  } else if (word.is_data_processing()) {
    out.keeps_arguments =
        word.rd() == kSpOrZero ? !word.may_write_sp() : !MattersAtEntry(word.rd(), is_go);
  } else if (word.Is(arm64::kLoadLiteral)) {
    out.keeps_arguments = word.moves_vector() || !MattersAtEntry(word.rd(), is_go);
  } else {
    out.keeps_arguments = out.does_nothing;
  }
  out.releases_stack = word.Is(arm64::kPopPair) || word.Is(arm64::kPopOne) || out.stack_growth < 0;
  if (word.Is(arm64::kAddRegister64)) out.adds_to = word.rd();
  // Go loads the stack's limit into x16, and compares with that.
  out.is_go_stack_check = is_go && word.Is(arm64::kCompareWithX16);
}

struct AssemblyText {
  std::string mnemonic;
  std::string operands;
};

AssemblyText TextOf(Word word, uint64_t address) {
  struct Known {
    uint32_t bits;
    const char* text;
  };
  constexpr auto kUnknownToCapstone = std::to_array<Known>({
      {0xd503233f, "paciasp"},
      {0xd503237f, "pacibsp"},
      {0xd50323bf, "autiasp"},
      {0xd50323ff, "autibsp"},
      {0xd503245f, "bti c"},
      {0xd50324df, "bti jc"},
      {0xd65f0bff, "retaa"},
      {0xd65f0fff, "retab"},
  });
  for (const Known& known : kUnknownToCapstone) {
    if (word.bits == known.bits) return {known.text, ""};
  }

  static const csh capstone = [] {
    csh opened = 0;
    cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &opened);
    return opened;
  }();
  cs_insn* found = nullptr;
  const auto* bytes = reinterpret_cast<const uint8_t*>(&word.bits);
  const size_t count = cs_disasm(capstone, bytes, sizeof word.bits, address, 1, &found);
  if (count != 1) return {"instruction", fmt::format("{:#010x}", word.bits)};
  AssemblyText text{found->mnemonic, found->op_str};
  cs_free(found, 1);
  return text;
}

// The result stays valid for as long as the process runs.
std::string_view MnemonicOf(Word word, uint64_t address) {
  static std::set<std::string> mnemonics;
  return *mnemonics.insert(TextOf(word, address).mnemonic).first;
}

}  // namespace

std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address) {
  const std::optional<Word> word = Word::At(code);
  if (!word || address % kInstructionBytes != 0 || IsUnallocated(*word)) return std::nullopt;
  Instruction out{.address = address, .end = address + kInstructionBytes};
  out.destination = DestinationOf(*word, address);
  out.flow = FlowOf(*word, out.destination.has_value());
  return out;
}

std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go) {
  std::optional<Instruction> out = DecodeFlow(code, address);
  if (!out) return out;
  const Word word = *Word::At(code);
  out->hazard = HazardOf(word, out->flow);
  if (is_go && MayBeRepeatedByGo(word)) out->hazard = "Go runs it again after a preemption";
  if (out->hazard.empty()) {
    out->is_emulated = out->flow != Flow::kNext || word.Is(arm64::kAdrOrAdrp);
  } else {
    out->mnemonic = MnemonicOf(word, address);  // Only the message of a refusal needs it.
  }
  out->refers_to = ReferredAddress(code, word, address);
  out->sets_return_address = word.Is(arm64::kAdrToLink);
  if (out->flow == Flow::kJump || out->flow == Flow::kIndirectJump) NoteCondition(word, *out);
  if (out->flow == Flow::kIndirectJump) out->indirect_destination.base = word.rn();
  NoteEffects(word, is_go, *out);
  return out;
}

std::string Disassemble(std::string_view code, uint64_t address) {
  const std::optional<Word> word = Word::At(code);
  if (!word) return "?";
  const AssemblyText text = TextOf(*word, address);
  return text.operands.empty() ? text.mnemonic : text.mnemonic + ' ' + text.operands;
}

// A stub begins with `adrp x16, page; ldr x17, [x16, #offset]`, perhaps after a bti.
std::optional<uint64_t> GotEntryOfStub(std::string_view code, uint64_t address) {
  const std::optional<Word> first = Word::At(code);
  const uint64_t at = first && IsPadding(*first) ? kInstructionBytes : 0;
  const std::optional<Word> page = Word::At(code, at);
  const std::optional<Word> load = Word::At(code, at + kInstructionBytes);
  if (!page || !page->Is(arm64::kAdrpToX16)) return std::nullopt;
  if (!load || !load->Is(arm64::kLoadX17FromX16)) return std::nullopt;
  return ReferredAddress(code.substr(at), *page, address + at);
}

std::vector<PossibleBranch> FindPossibleBranches(std::string_view code, uint64_t address,
                                                 Reach reach) {
  std::vector<PossibleBranch> found;
  if (reach == Reach::kShort) return found;
  const uint64_t first_aligned = -address % kInstructionBytes;
  for (uint64_t at = first_aligned; at + kInstructionBytes <= code.size();
       at += kInstructionBytes) {
    const uint64_t source = address + at;
    if (const std::optional<uint64_t> destination = DestinationOf(*Word::At(code, at), source))
      found.push_back({*destination, source});
  }
  return found;
}

}  // namespace pmud
