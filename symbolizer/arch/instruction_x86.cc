#include <algorithm>
#include <array>
#include <bitset>

#include "common/bytes.h"
#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"

namespace pmud {

// A signed byte, counted from the end of a jump of two bytes.
const uint64_t kShortReachBytes = 130;

namespace {

using Flow = Instruction::Flow;

// The kernel goes by prefixes and opcodes, not by mnemonics, so what predicts the kernel does too.
enum Prefix : uint8_t {
  kEsPrefix = 0x26,
  kCsPrefix = 0x2e,
  kSsPrefix = 0x36,
  kDsPrefix = 0x3e,
  kNoTrackPrefix = kDsPrefix,  // Its meaning on an indirect jump.
  kRexBPrefix = 0x41,
  kFsPrefix = 0x64,
  kGsPrefix = 0x65,
  kOperandSizePrefix = 0x66,
  kLockPrefix = 0xf0,
};

struct OpcodeRange {
  uint8_t first;
  uint8_t last;

  constexpr bool Contains(uint8_t opcode) const { return opcode >= first && opcode <= last; }
};
constexpr OpcodeRange kPushRegister{0x50, 0x57};
constexpr OpcodeRange kShortConditionalJump{0x70, 0x7f};
constexpr OpcodeRange kMoveToSegmentRegister{0x8e, 0x8e};
constexpr OpcodeRange kOneByteNop{0x90, 0x90};
constexpr OpcodeRange kLoopOrJrcxz{0xe0, 0xe3};
constexpr OpcodeRange kLongCallOrJump{0xe8, 0xe9};
constexpr OpcodeRange kShortJump{0xeb, 0xeb};
// This range is among the opcodes that follow an escape byte.
constexpr uint8_t kEscapeByte = 0x0f;
constexpr OpcodeRange kLongConditionalJump{0x80, 0x8f};

bool HasPrefix(const ZydisDecodedInstruction& in, std::initializer_list<uint8_t> prefixes) {
  return std::any_of(in.raw.prefixes, in.raw.prefixes + in.raw.prefix_count,
                     [&](const auto& prefix) { return IsOneOf(prefix.value, prefixes); });
}

bool HasOpcode(const ZydisDecodedInstruction& in, OpcodeRange range) {
  return in.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && range.Contains(in.opcode);
}

Flow FlowOf(const ZydisDecodedInstruction& in, bool has_destination) {
  if (in.meta.category == ZYDIS_CATEGORY_CALL) return Flow::kCall;
  if (in.meta.category == ZYDIS_CATEGORY_RET) return Flow::kReturn;
  if (has_destination) return Flow::kJump;
  if (in.meta.category == ZYDIS_CATEGORY_UNCOND_BR) return Flow::kIndirectJump;
  const bool traps =
      IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_UD0, ZYDIS_MNEMONIC_UD1, ZYDIS_MNEMONIC_UD2,
                            ZYDIS_MNEMONIC_HLT, ZYDIS_MNEMONIC_INT3});
  return traps ? Flow::kStop : Flow::kNext;
}

Instruction WithFlow(const ZydisDecodedInstruction& in, uint64_t address) {
  Instruction out{.address = address, .end = address + in.length};
  if (in.raw.imm[0].is_relative != 0) out.destination = out.end + in.raw.imm[0].value.s;
  out.flow = FlowOf(in, out.destination.has_value());
  return out;
}

// Whether the program could tell that the kernel single-steps a copy of the instruction.
bool NoticesSingleStep(const ZydisDecodedInstruction& in) {
  constexpr ZydisInstructionAttributes kRepeats =
      ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  if ((in.attributes & (kRepeats | ZYDIS_ATTRIB_IS_PRIVILEGED)) != 0) return true;
  if (in.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) return true;
  if (HasOpcode(in, kMoveToSegmentRegister)) return true;
  return IsOneOf(in.meta.category,
                 {ZYDIS_CATEGORY_INTERRUPT, ZYDIS_CATEGORY_SYSCALL, ZYDIS_CATEGORY_SYSRET,
                  ZYDIS_CATEGORY_IO, ZYDIS_CATEGORY_IOSTRINGOP}) ||
         IsOneOf(in.mnemonic,
                 {ZYDIS_MNEMONIC_UD0, ZYDIS_MNEMONIC_UD1, ZYDIS_MNEMONIC_UD2, ZYDIS_MNEMONIC_CLI,
                  ZYDIS_MNEMONIC_STI, ZYDIS_MNEMONIC_PUSHF, ZYDIS_MNEMONIC_PUSHFQ,
                  ZYDIS_MNEMONIC_POPF, ZYDIS_MNEMONIC_POPFQ, ZYDIS_MNEMONIC_IRET,
                  ZYDIS_MNEMONIC_IRETD, ZYDIS_MNEMONIC_IRETQ, ZYDIS_MNEMONIC_XBEGIN});
}

// This includes the instructions that the kernel refuses to probe, because the kernel reports no
// error for them if no process maps the file yet.
std::string_view HazardOf(const ZydisDecodedInstruction& in) {
  constexpr uint8_t kLongCallBytes = 5;
  if (in.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
    return "the kernel mistakes some VEX and EVEX instructions for jumps and never runs them";
  }
  if (in.mnemonic == ZYDIS_MNEMONIC_NOP && in.length >= kLongCallBytes) {
    return "newer kernels turn a probed long nop into a call, which writes below the stack pointer";
  }
  if (in.mnemonic == ZYDIS_MNEMONIC_XCHG && HasOpcode(in, kOneByteNop)) {
    return "the kernel mistakes it for a nop";
  }
  if (HasPrefix(in, {kLockPrefix})) return "the kernel does not probe locked instructions";
  const bool is_branch = in.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
  if (HasPrefix(in, {kEsPrefix, kCsPrefix, kSsPrefix, kDsPrefix}) ||
      (is_branch && HasPrefix(in, {kOperandSizePrefix}))) {
    return "the kernel does not probe instructions with this prefix";
  }
  if (NoticesSingleStep(in)) return "it cannot be single-stepped unnoticed";
  return {};
}

bool IsEmulated(const ZydisDecodedInstruction& in) {
  if (HasOpcode(in, kPushRegister)) {
    // The only prefix that may come before it is the one that selects r8 to r15.
    return in.length == 1 || (in.length == 2 && HasPrefix(in, {kRexBPrefix}));
  }
  if (in.opcode_map == ZYDIS_OPCODE_MAP_0F) return kLongConditionalJump.Contains(in.opcode);
  return HasOpcode(in, kShortConditionalJump) || HasOpcode(in, kLongCallOrJump) ||
         HasOpcode(in, kShortJump) || HasOpcode(in, kOneByteNop);
}

// The truth table of a jump's condition, for Instruction::taken_when.
uint32_t TakenWhen(const ZydisDecodedInstruction& in) {
  if (in.meta.category == ZYDIS_CATEGORY_UNCOND_BR) return Instruction::kAlways;
  // The others, such as loop and jrcxz, depend on a register.
  const bool tests_flags =
      HasOpcode(in, kShortConditionalJump) || in.opcode_map == ZYDIS_OPCODE_MAP_0F;
  if (!tests_flags) return 0;

  // The table of each single flag. They are packed in this order, from the lowest bit.
  constexpr uint32_t kCarry = 0xaaaaaaaa;
  constexpr uint32_t kParity = 0xcccccccc;
  constexpr uint32_t kZero = 0xf0f0f0f0;
  constexpr uint32_t kSign = 0xff00ff00;
  constexpr uint32_t kOverflow = 0xffff0000;
  constexpr uint32_t kLess = kSign ^ kOverflow;
  constexpr std::array kConditions{
      kOverflow,       // jo
      kCarry,          // jb
      kZero,           // je
      kCarry | kZero,  // jbe
      kSign,           // js
      kParity,         // jp
      kLess,           // jl
      kZero | kLess,   // jle
  };
  // Bits 1 to 3 of the opcode select the condition, and bit 0 negates it.
  const uint32_t condition = kConditions[(in.opcode >> 1) & 7];
  const bool is_negated = (in.opcode & 1) != 0;
  return is_negated ? ~condition : condition;
}

// Sets `refers_to`, `table` and `adds_to`.
void NoteAddresses(const X86Instruction& in, Instruction& out) {
  for (const ZydisDecodedOperand& operand : in.visible_operands()) {
    if (!IsMemory(operand)) continue;
    const auto& memory = operand.mem;
    if (memory.base == ZYDIS_REGISTER_RIP) out.refers_to = out.end + memory.disp.value;
    if (memory.base == ZYDIS_REGISTER_NONE && memory.scale == sizeof(uint64_t))
      out.table = memory.disp.value;
  }
  const ZydisDecodedOperand& to = in.operands[0];
  const ZydisDecodedOperand& from = in.operands[1];
  // Code that is not position-independent has addresses as plain numbers. By default, linkers put
  // no such program below this address.
  constexpr uint64_t kLowestFixedAddress = 0x200000;
  if (in.Is(ZYDIS_MNEMONIC_MOV) && IsRegister(to) && IsImmediate(from) &&
      from.imm.value.u >= kLowestFixedAddress) {
    out.refers_to = from.imm.value.u;
  }
  if (in.Is(ZYDIS_MNEMONIC_ADD) && IsRegister(to) && IsRegister(from))
    out.adds_to = NumberOf(to.reg.value);
}

// `out.refers_to` must be set already.
void NoteIndirectDestination(const X86Instruction& in, Instruction& out) {
  const ZydisDecodedOperand& operand = in.operands[0];
  out.is_switch = HasPrefix(in.info, {kNoTrackPrefix});
  out.loads_destination = IsMemory(operand);
  // A Sum cannot express an address in thread-local memory.
  const bool is_thread_local = HasPrefix(in.info, {kFsPrefix, kGsPrefix});
  if (!out.loads_destination) {
    out.indirect_destination.base = NumberOf(operand.reg.value);
  } else if (out.refers_to) {
    out.indirect_destination = {.base = kRegisters.pc,
                                .displacement = static_cast<int64_t>(*out.refers_to - out.address)};
  } else if (!is_thread_local) {
    out.indirect_destination = {.base = NumberOf(operand.mem.base),
                                .index = NumberOf(operand.mem.index),
                                .scale = operand.mem.scale,
                                .displacement = operand.mem.disp.value};
  }
}

// Whether it is of a kind that cannot trap, other than through a memory operand.
bool IsPlainComputation(const ZydisDecodedInstruction& in) {
  if (IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_DIV, ZYDIS_MNEMONIC_IDIV})) return false;
  return in.mnemonic == ZYDIS_MNEMONIC_LEA || in.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
         in.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX ||
         IsOneOf(in.meta.category,
                 {ZYDIS_CATEGORY_DATAXFER, ZYDIS_CATEGORY_BINARY, ZYDIS_CATEGORY_LOGICAL,
                  ZYDIS_CATEGORY_LOGICAL_FP, ZYDIS_CATEGORY_SHIFT});
}

// Go keeps the goroutine in r14, and compares the stack pointer with a limit that is stored there.
bool IsGoStackLimit(const ZydisDecodedOperand& memory) {
  constexpr int64_t kStackGuardOffset = 16;
  return memory.mem.base == ZYDIS_REGISTER_R14 && memory.mem.disp.value == kStackGuardOffset;
}

// For an instruction that writes `reg`. The stack pointer may move only by a constant, or the
// arguments on the stack could no longer be found.
void NoteWrittenRegister(const X86Instruction& in, ZydisRegister reg, bool is_go,
                         Instruction& out) {
  const std::optional<uint32_t> number = NumberOf(reg);
  if (std::ranges::count(ArgumentRegisters(is_go), number) > 0) {
    out.keeps_arguments = false;
    return;
  }
  if (number != kRegisters.sp) return;
  const ZydisDecodedOperand& amount = in.operands[1];
  if (in.Is(ZYDIS_MNEMONIC_SUB) && IsImmediate(amount)) {
    out.stack_growth = static_cast<int32_t>(amount.imm.value.s);
  } else if (in.Is(ZYDIS_MNEMONIC_ADD) && IsImmediate(amount)) {
    out.stack_growth = static_cast<int32_t>(-amount.imm.value.s);
  } else {
    out.keeps_arguments = false;
  }
}

// Sets the fields that say what it does to memory, to the stack and to the arguments.
void NoteEffects(const X86Instruction& in, bool is_go, Instruction& out) {
  out.does_nothing = in.Is(ZYDIS_MNEMONIC_NOP) || in.Is(ZYDIS_MNEMONIC_ENDBR64);
  out.keeps_arguments = out.does_nothing || IsPlainComputation(in.info);
  if (out.does_nothing) return;
  for (const ZydisDecodedOperand& operand : in.all_operands()) {
    // The memory operand of lea only generates an address.
    if (IsMemory(operand) && operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN) {
      out.reads_memory = true;
      if (IsWritten(operand)) out.keeps_arguments = false;
      out.is_go_stack_check = is_go && in.Is(ZYDIS_MNEMONIC_CMP) && IsGoStackLimit(operand);
    } else if (IsRegister(operand) && IsWritten(operand)) {
      NoteWrittenRegister(in, operand.reg.value, is_go, out);
    }
  }
  out.releases_stack =
      out.stack_growth < 0 || in.Is(ZYDIS_MNEMONIC_POP) || in.Is(ZYDIS_MNEMONIC_LEAVE);
}

// Returns a table of which pairs of bytes may end a branch's opcode. Every byte of a file is
// tested, and a lookup is several times as fast as the comparisons.
std::bitset<65'536> OpcodeEnds(Reach reach) {
  std::bitset<65'536> table;
  for (size_t pair = 0; pair < table.size(); ++pair) {
    const uint8_t opcode = pair % 256;
    const bool is_escaped = pair / 256 == kEscapeByte;
    if (reach == Reach::kShort) {
      table[pair] = kShortConditionalJump.Contains(opcode) || kLoopOrJrcxz.Contains(opcode) ||
                    kShortJump.Contains(opcode);
    } else {
      table[pair] =
          kLongCallOrJump.Contains(opcode) || (is_escaped && kLongConditionalJump.Contains(opcode));
    }
  }
  return table;
}

}  // namespace

std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go) {
  const std::optional<X86Instruction> in = DecodeX86(code);
  if (!in) return std::nullopt;
  Instruction out = WithFlow(in->info, address);
  out.mnemonic = ZydisMnemonicGetString(in->info.mnemonic);
  out.hazard = HazardOf(in->info);
  out.is_emulated = out.hazard.empty() && IsEmulated(in->info);
  NoteEffects(*in, is_go, out);
  NoteAddresses(*in, out);
  if (out.flow == Flow::kJump || out.flow == Flow::kIndirectJump)
    out.taken_when = TakenWhen(in->info);
  if (out.flow == Flow::kIndirectJump) NoteIndirectDestination(*in, out);
  return out;
}

std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address) {
  if (code.empty()) return std::nullopt;
  ZydisDecodedInstruction in;
  const ZyanStatus status =
      ZydisDecoderDecodeInstruction(&Decoder(), nullptr, code.data(), code.size(), &in);
  if (ZYAN_FAILED(status) != 0) return std::nullopt;
  return WithFlow(in, address);
}

std::string Disassemble(std::string_view code, uint64_t address) {
  const std::optional<X86Instruction> in = DecodeX86(code);
  if (!in) return "?";
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                            ZYDIS_PADDING_DISABLED);
  std::array<char, 256> text{};
  ZydisFormatterFormatInstruction(&formatter, &in->info, in->operands.data(),
                                  in->info.operand_count_visible, text.data(), text.size(), address,
                                  nullptr);
  return text.data();
}

std::optional<uint64_t> GotEntryOfStub(std::string_view code, uint64_t address) {
  std::optional<Instruction> first = Decode(code, address);
  if (first && first->does_nothing) first = Decode(code.substr(first->end - address), first->end);
  if (!first) return std::nullopt;
  if (first->flow == Flow::kIndirectJump) return first->refers_to;

  // With retpolines, a stub loads the entry into r11, and goes to shared code that jumps there.
  constexpr std::string_view kLoadR11 = "\x4c\x8b\x1d";
  if (!code.starts_with(kLoadR11)) return std::nullopt;
  const std::optional<Instruction> next = DecodeFlow(code.substr(first->end - address), first->end);
  if (!next || !next->destination) return std::nullopt;
  return first->refers_to;
}

std::vector<PossibleBranch> FindPossibleBranches(std::string_view code, uint64_t address,
                                                 Reach reach) {
  std::vector<PossibleBranch> found;
  // A branch ends with the last byte of its opcode, and then a distance from the branch's end.
  const size_t length = 1 + (reach == Reach::kShort ? sizeof(int8_t) : sizeof(int32_t));
  static const std::array tables{OpcodeEnds(Reach::kShort), OpcodeEnds(Reach::kLong)};
  const auto& may_end_opcode = tables[reach == Reach::kShort ? 0 : 1];
  uint16_t last_two_bytes = 0;
  for (size_t at = 0; at + length <= code.size(); ++at) {
    last_two_bytes = last_two_bytes << 8 | static_cast<uint8_t>(code[at]);
    if (!may_end_opcode[last_two_bytes]) continue;
    const char* distance = &code[at + 1];
    const uint64_t end = address + at + length;
    found.push_back(
        {end + (reach == Reach::kShort ? Load<int8_t>(distance) : Load<int32_t>(distance)),
         address + at});
  }
  return found;
}

}  // namespace pmud
