#include <capstone/capstone.h>
#include <elf.h>
#include <fmt/core.h>

#include <array>
#include <set>

#include "common/text.h"
#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/arch/instruction.h"

namespace pmud {

const uint16_t kElfMachine = EM_AARCH64;
const std::string_view kProcessorName = "arm64";
const RegisterNumbers kRegisters{.count = 33, .sp = 31, .fp = 29, .pc = 32, .link = 30};
// One search finds every branch.
const uint64_t kShortReachBytes = 0;
const int64_t kReturnAddressBytes = 0;
const uint64_t kFixedInstructionBytes = kInstructionBytes;

namespace {

using Flow = Instruction::Flow;

constexpr uint32_t kGoroutine = 28;
constexpr uint32_t kPlainReturn = 0xd65f03c0;

bool IsAddress(Word word) { return word.Is(0x1f000000, 0x10000000); }  // adr or adrp
bool IsLiteralLoad(Word word) { return word.Is(0x3b000000, 0x18000000); }
bool IsBranchByRegister(Word word) { return word.Is(0xfe000000, 0xd6000000); }
bool IsPadding(Word word) { return word.bits == 0xd503201f || word.Is(0xffffff3f, 0xd503241f); }
// xpaclri, and the hints that sign a register.
bool Signs(Word word) {
  const uint32_t hint = word.Field(5, 7);
  return word.is_hint() && (hint == 7 || hint == 8 || hint == 10 || (hint >= 24 && hint <= 27));
}

std::optional<uint64_t> TargetOf(Word word, uint64_t address) {
  if (word.Is(0x7c000000, 0x14000000)) return address + 4 * word.Signed(0, 26);
  if (word.Is(0xff000000, 0x54000000) || word.Is(0x7e000000, 0x34000000))
    return address + 4 * word.Signed(5, 19);
  if (word.Is(0x7e000000, 0x36000000)) return address + 4 * word.Signed(5, 14);
  return std::nullopt;
}

Flow FlowOf(Word word, bool has_target) {
  if (has_target) return word.Is(0xfc000000, 0x94000000) ? Flow::kCall : Flow::kJump;
  if (IsBranchByRegister(word)) {
    constexpr std::array kByKind{Flow::kIndirectJump, Flow::kCall, Flow::kReturn, Flow::kStop};
    return kByKind[word.Field(21, 2)];
  }
  const bool traps = word.Is(0xff000000, 0xd4000000) && word.Field(21, 3) != 0;  // not svc
  return traps || word.Field(16, 16) == 0 ? Flow::kStop : Flow::kNext;
}

// The kernel's refusals are among these, because it keeps silent about them when no process maps
// the file yet.
std::string_view HazardOf(Word word, Flow flow) {
  if (IsBranchByRegister(word) && word.Field(10, 6) != 0)
    return "the kernel does not probe branches that authenticate";
  if (flow == Flow::kReturn && word.bits != kPlainReturn)
    return "it does not return through the link register";
  if (word.Is(0x3f800000, 0x08000000))
    return "the kernel does not probe exclusive loads and stores";
  if (IsLiteralLoad(word)) return "the kernel refuses or miscomputes a load of a literal";
  if (word.Is(0xff000010, 0x54000010) || word.Is(0x3b200c00, 0x19000400))
    return "older kernels do not know it, and would run it wrongly";
  const bool reads_register = word.Is(0xfff00000, 0xd5300000) && word.Field(5, 15) == 0x5e82;
  const bool is_system = word.Is(0xfe000000, 0xd4000000) && !reads_register;  // the thread pointer
  if (flow == Flow::kStop || (is_system && !IsPadding(word) && !Signs(word)))
    return "it cannot be single-stepped unnoticed";
  return {};
}

// The flags are packed as overflow, carry, zero and negative, and then the test of a register.
void NoteCondition(Word word, Instruction& out) {
  constexpr uint32_t kOverflow = 0xaaaaaaaa;
  constexpr uint32_t kCarry = 0xcccccccc;
  constexpr uint32_t kZero = 0xf0f0f0f0;
  constexpr uint32_t kNegative = 0xff00ff00;
  constexpr uint32_t kHasBits = 0xffff0000;
  constexpr uint32_t kNotLess = ~(kNegative ^ kOverflow);
  constexpr std::array kConditions{kZero,           kCarry,   kNegative,        kOverflow,
                                   kCarry & ~kZero, kNotLess, kNotLess & ~kZero};
  out.taken_when = Instruction::kAlways;
  if (word.Is(0xff000000, 0x54000000) && word.Field(1, 3) < kConditions.size()) {
    out.taken_when = word.Has(0) ? ~kConditions[word.Field(1, 3)] : kConditions[word.Field(1, 3)];
  } else if (word.Is(0x7c000000, 0x34000000)) {
    out.taken_when = word.Has(24) ? kHasBits : ~kHasBits;
    out.tested = word.rd();
    out.tested_bits = word.Has(31) ? UINT64_MAX : UINT32_MAX;
    if (word.Has(25)) out.tested_bits = uint64_t{1} << (32 * word.Field(31, 1) + word.Field(19, 5));
    if (word.rd() == kSpOrZero) out.tested_bits = 0;
  }
}

// A far address is a page and then an offset, which a later add or load supplies.
std::optional<uint64_t> AddressOf(std::string_view code, Word word, uint64_t address) {
  constexpr uint64_t kPageBytes = 4096;
  constexpr uint64_t kMaxBetween = 24;
  if (IsLiteralLoad(word)) return address + 4 * word.Signed(5, 19);
  if (!IsAddress(word)) return std::nullopt;
  const int64_t distance = 4 * word.Signed(5, 19) + word.Field(29, 2);
  if (!word.Has(31)) return address + distance;
  const uint64_t page = (address / kPageBytes + distance) * kPageBytes;
  for (uint64_t i = 1; i <= kMaxBetween; ++i) {
    const std::optional<Word> next = Word::At(code, i * kInstructionBytes);
    if (!next) break;
    if (next->rn() != word.rd()) continue;
    if (const std::optional<int64_t> addend = next->Addend()) return page + *addend;
    if (next->Is(0xffc00000, 0xf9400000)) return page + sizeof(uint64_t) * next->Field(10, 12);
  }
  return std::nullopt;
}

// Beside the arguments: the address of a large result, Go's closure, and what finds the caller.
bool MattersAtEntry(uint32_t reg, bool is_go) {
  constexpr uint32_t kGoClosure = 26;
  return reg <= ArgumentRegisters(is_go).size() - (is_go ? 1 : 0) || reg >= kRegisters.fp ||
         (is_go && (reg == kGoClosure || reg == kGoroutine));
}

void NoteEffects(Word word, bool is_go, Instruction& out) {
  out.does_nothing = IsPadding(word);
  out.reads_memory = word.uses_memory();
  const std::optional<int64_t> addend = word.Addend();
  if (addend && word.rd() == kSpOrZero && word.rn() == kSpOrZero) {
    out.keeps_arguments = true;
    out.stack_growth = static_cast<int32_t>(-*addend);
  } else if (word.computes_with_number() || word.computes_with_registers()) {
    out.keeps_arguments =
        word.rd() == kSpOrZero ? !word.may_write_sp() : !MattersAtEntry(word.rd(), is_go);
  } else if (IsLiteralLoad(word)) {
    out.keeps_arguments = word.Has(26) || !MattersAtEntry(word.rd(), is_go);
  } else {
    out.keeps_arguments = out.does_nothing;
  }
  const bool pops = word.Is(0xffc003e0, 0xa8c003e0) || word.Is(0xffe00fe0, 0xf84007e0);
  out.releases_stack = pops || out.stack_growth < 0;
  if (word.Is(0xff000000, 0x8b000000)) out.adds_to = word.rd();
  // Go loads the stack's limit into x16, and compares with that.
  out.is_go_stack_check = is_go && word.Is(0xff1f001f, 0xeb10001f);
}

// The mnemonic, and the operands.
std::pair<std::string, std::string> Spell(Word word, uint64_t address) {
  static const csh handle = [] {
    csh opened = 0;
    cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &opened);
    return opened;
  }();
  for (const auto& [bits, name] : {std::pair(0xd503233fU, "paciasp"),
                                   {0xd503237fU, "pacibsp"},
                                   {0xd50323bfU, "autiasp"},
                                   {0xd50323ffU, "autibsp"},
                                   {0xd503245fU, "bti c"},
                                   {0xd50324dfU, "bti jc"},
                                   {0xd65f0bffU, "retaa"},
                                   {0xd65f0fffU, "retab"}}) {
    if (word.bits == bits) return {name, ""};
  }
  cs_insn* found = nullptr;
  if (cs_disasm(handle, reinterpret_cast<const uint8_t*>(&word.bits), sizeof word.bits, address, 1,
                &found) != 1)
    return {"instruction", fmt::format("{:#010x}", word.bits)};
  std::pair<std::string, std::string> text(found->mnemonic, found->op_str);
  cs_free(found, 1);
  return text;
}

}  // namespace

std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address) {
  const std::optional<Word> word = Word::At(code);
  if (!word || address % kInstructionBytes != 0) return std::nullopt;
  // These groups hold no instructions but udf.
  const uint32_t group = word->Field(25, 4);
  if (group == 1 || group == 3 || (group == 0 && !word->Has(31) && word->Field(16, 16) != 0))
    return std::nullopt;
  Instruction out{.address = address, .end = address + kInstructionBytes};
  out.target = TargetOf(*word, address);
  out.flow = FlowOf(*word, out.target.has_value());
  return out;
}

std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go) {
  std::optional<Instruction> out = DecodeFlow(code, address);
  if (!out) return out;
  const Word word = *Word::At(code);
  out->hazard = HazardOf(word, out->flow);
  // Only a refusal names it.
  static std::set<std::string> mnemonics;
  if (!out->hazard.empty()) out->mnemonic = *mnemonics.insert(Spell(word, address).first).first;
  out->is_emulated = out->hazard.empty() && (out->flow != Flow::kNext || IsAddress(word));
  out->refers_to = AddressOf(code, word, address);
  if (out->flow == Flow::kJump || out->flow == Flow::kIndirectJump) NoteCondition(word, *out);
  if (out->flow == Flow::kIndirectJump) out->destination.base = word.rn();
  NoteEffects(word, is_go, *out);
  return out;
}

std::string Disassemble(std::string_view code, uint64_t address) {
  const std::optional<Word> word = Word::At(code);
  if (!word) return "?";
  const auto [mnemonic, operands] = Spell(*word, address);
  return operands.empty() ? mnemonic : mnemonic + ' ' + operands;
}

std::span<const uint32_t> ArgumentRegisters(bool is_go) {
  static constexpr auto kInGo =
      std::to_array<uint32_t>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  return std::span(kInGo).first(is_go ? kInGo.size() : 8);
}

std::optional<NamedRegister> RegisterNamed(std::string_view name) {
  if (name == "sp") return NamedRegister{kRegisters.sp, 0};
  if (!name.starts_with('x') && !name.starts_with('w')) return std::nullopt;
  const std::optional<uint32_t> number = ParseNumber<uint32_t>(name.substr(1));
  return number && *number < kSpOrZero ? std::optional(NamedRegister{*number, 0}) : std::nullopt;
}

// The code sets x8 to rt_sigreturn's number and calls the kernel. The frame has a siginfo, and
// then a ucontext.
std::optional<int64_t> SignalRegistersAt(std::string_view code) {
  constexpr std::string_view kReturnFromSignal{"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8};
  return code.starts_with(kReturnFromSignal) ? std::optional<int64_t>(128 + 184) : std::nullopt;
}

// adrp x16, and a load of x17 through it.
std::optional<uint64_t> SlotOfStub(std::string_view code, uint64_t address) {
  const uint64_t at = IsPadding(Word::At(code).value_or(Word())) ? kInstructionBytes : 0;
  const std::optional<Word> load = Word::At(code, at + kInstructionBytes);
  if (!load || !load->Is(0xffc003ff, 0xf9400211) || !Word::At(code, at)->Is(0x9f00001f, 0x90000010))
    return std::nullopt;
  return AddressOf(code.substr(at), *Word::At(code, at), address + at);
}

std::vector<PossibleBranch> FindPossibleBranches(std::string_view code, uint64_t address,
                                                 Reach reach) {
  std::vector<PossibleBranch> found;
  if (reach == Reach::kShort) return found;
  for (uint64_t at = -address % kInstructionBytes; const auto word = Word::At(code, at);
       at += kInstructionBytes) {
    if (const std::optional<uint64_t> target = TargetOf(*word, address + at))
      found.push_back({*target, address + at});
  }
  return found;
}

}  // namespace pmud
