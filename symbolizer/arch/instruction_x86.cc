
#include <elf.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/bytes.h"
#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"

namespace pmud {

const uint16_t kElfMachine = EM_X86_64;
const std::string_view kProcessorName = "x86-64";
const RegisterNumbers kRegisters{.count = 17, .sp = 7, .fp = 6, .pc = 16};
const uint64_t kShortReachBytes = 130;
const int64_t kReturnAddressBytes = 8;
const uint64_t kFixedInstructionBytes = 0;

namespace {

constexpr uint64_t kLowestFixedAddress = 0x200000;

using Operands = std::span<const ZydisDecodedOperand>;

bool HasPrefix(const ZydisDecodedInstruction& in, std::initializer_list<uint8_t> prefixes) {
  return std::any_of(in.raw.prefixes, in.raw.prefixes + in.raw.prefix_count,
                     [&](const auto& prefix) { return IsOneOf(prefix.value, prefixes); });
}

bool HasOpcode(const ZydisDecodedInstruction& in, uint8_t first, uint8_t last) {
  return in.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && in.opcode >= first && in.opcode <= last;
}

Instruction WithFlow(const ZydisDecodedInstruction& in, uint64_t address) {
  Instruction out{.address = address, .end = address + in.length};
  if (in.raw.imm[0].is_relative != 0) out.target = out.end + in.raw.imm[0].value.s;
  if (in.meta.category == ZYDIS_CATEGORY_CALL) {
    out.flow = Instruction::Flow::kCall;
  } else if (in.meta.category == ZYDIS_CATEGORY_RET) {
    out.flow = Instruction::Flow::kReturn;
  } else if (out.target) {
    out.flow = Instruction::Flow::kJump;
  } else if (in.meta.category == ZYDIS_CATEGORY_UNCOND_BR) {
    out.flow = Instruction::Flow::kIndirectJump;
  } else if (IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_UD0, ZYDIS_MNEMONIC_UD1, ZYDIS_MNEMONIC_UD2,
                                   ZYDIS_MNEMONIC_HLT, ZYDIS_MNEMONIC_INT3})) {
    out.flow = Instruction::Flow::kStop;
  }
  return out;
}

// The kernel's refusals are among these, because it keeps silent about them when no process maps
// the file yet.
std::string_view HazardOf(const ZydisDecodedInstruction& in) {
  if (in.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
    return "the kernel mistakes some VEX and EVEX instructions for jumps and never runs them";
  }
  if (in.mnemonic == ZYDIS_MNEMONIC_NOP && in.length >= 5) {
    return "newer kernels turn a probed long nop into a call, which writes below the stack pointer";
  }
  if (in.mnemonic == ZYDIS_MNEMONIC_XCHG && HasOpcode(in, 0x90, 0x90)) {
    return "the kernel mistakes it for a nop";
  }
  if (HasPrefix(in, {0xf0})) return "the kernel does not probe locked instructions";
  if (HasPrefix(in, {0x26, 0x2e, 0x36, 0x3e}) ||
      (in.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && HasPrefix(in, {0x66}))) {
    return "the kernel does not probe instructions with this prefix";
  }
  const bool repeats =
      (in.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) !=
      0;
  if (repeats || (in.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0 ||
      in.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || HasOpcode(in, 0x8e, 0x8e) ||
      IsOneOf(in.meta.category,
              {ZYDIS_CATEGORY_INTERRUPT, ZYDIS_CATEGORY_SYSCALL, ZYDIS_CATEGORY_SYSRET,
               ZYDIS_CATEGORY_IO, ZYDIS_CATEGORY_IOSTRINGOP}) ||
      IsOneOf(in.mnemonic,
              {ZYDIS_MNEMONIC_UD0, ZYDIS_MNEMONIC_UD1, ZYDIS_MNEMONIC_UD2, ZYDIS_MNEMONIC_CLI,
               ZYDIS_MNEMONIC_STI, ZYDIS_MNEMONIC_PUSHF, ZYDIS_MNEMONIC_PUSHFQ, ZYDIS_MNEMONIC_POPF,
               ZYDIS_MNEMONIC_POPFQ, ZYDIS_MNEMONIC_IRET, ZYDIS_MNEMONIC_IRETD,
               ZYDIS_MNEMONIC_IRETQ, ZYDIS_MNEMONIC_XBEGIN})) {
    return "it cannot be single-stepped unnoticed";
  }
  return {};
}

bool IsEmulated(const ZydisDecodedInstruction& in) {
  const bool is_push =
      HasOpcode(in, 0x50, 0x57) && (in.length == 1 || (in.length == 2 && HasPrefix(in, {0x41})));
  const bool is_branch = HasOpcode(in, 0x70, 0x7f) || HasOpcode(in, 0xe8, 0xe9) ||
                         HasOpcode(in, 0xeb, 0xeb) ||
                         (in.opcode_map == ZYDIS_OPCODE_MAP_0F && (in.opcode & 0xf0) == 0x80);
  return is_push || is_branch || HasOpcode(in, 0x90, 0x90);
}

bool HoldsArgument(ZydisRegister reg, bool is_go) {
  return std::ranges::count(ArgumentRegisters(is_go), NumberOf(reg)) > 0;
}

// The flags are packed as carry, parity, zero, sign and overflow, from the lowest bit.
uint32_t TakenWhen(const ZydisDecodedInstruction& in) {
  if (in.meta.category == ZYDIS_CATEGORY_UNCOND_BR) return Instruction::kAlways;
  if (!HasOpcode(in, 0x70, 0x7f) && in.opcode_map != ZYDIS_OPCODE_MAP_0F) return 0;
  constexpr uint32_t kCarry = 0xaaaaaaaa;
  constexpr uint32_t kParity = 0xcccccccc;
  constexpr uint32_t kZero = 0xf0f0f0f0;
  constexpr uint32_t kSign = 0xff00ff00;
  constexpr uint32_t kOverflow = 0xffff0000;
  constexpr std::array kConditions{kOverflow,
                                   kCarry,
                                   kZero,
                                   kCarry | kZero,
                                   kSign,
                                   kParity,
                                   kSign ^ kOverflow,
                                   kZero | (kSign ^ kOverflow)};
  const uint32_t condition = kConditions[in.opcode % 16 / 2];
  return in.opcode % 2 == 0 ? condition : ~condition;
}

void NoteAddresses(const ZydisDecodedInstruction& in, Operands operands, Instruction& out) {
  for (const ZydisDecodedOperand& operand : operands.first(in.operand_count_visible)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP) {
      out.refers_to = out.end + operand.mem.disp.value;
    }
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_NONE &&
        operand.mem.scale == sizeof(uint64_t)) {
      out.table = operand.mem.disp.value;
    }
  }
  // Code that is not position-independent has addresses as plain numbers.
  if (in.mnemonic == ZYDIS_MNEMONIC_MOV && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
      operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
      operands[1].imm.value.u >= kLowestFixedAddress) {
    out.refers_to = operands[1].imm.value.u;
  }
  if (in.mnemonic == ZYDIS_MNEMONIC_ADD && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
      operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
    out.adds_to = NumberOf(operands[0].reg.value);
  }
  if (out.flow == Instruction::Flow::kJump || out.flow == Instruction::Flow::kIndirectJump) {
    out.taken_when = TakenWhen(in);
  }
  if (out.flow != Instruction::Flow::kIndirectJump) return;
  out.is_switch = HasPrefix(in, {0x3e});
  out.loads_destination = operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
  if (!out.loads_destination) {
    out.destination.base = NumberOf(operands[0].reg.value);
  } else if (out.refers_to) {
    out.destination = {.base = kRegisters.pc,
                       .displacement = static_cast<int64_t>(*out.refers_to - out.address)};
  } else if (!HasPrefix(in, {0x64, 0x65})) {  // thread-local memory is out of reach
    const auto& memory = operands[0].mem;
    out.destination = {NumberOf(memory.base), NumberOf(memory.index), memory.scale,
                       memory.disp.value};
  }
}

// Only the kinds of instruction that cannot trap, other than by a memory operand.
bool IsPlainComputation(const ZydisDecodedInstruction& in) {
  if (IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_DIV, ZYDIS_MNEMONIC_IDIV})) return false;
  return in.mnemonic == ZYDIS_MNEMONIC_LEA || in.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
         in.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX ||
         IsOneOf(in.meta.category,
                 {ZYDIS_CATEGORY_DATAXFER, ZYDIS_CATEGORY_BINARY, ZYDIS_CATEGORY_LOGICAL,
                  ZYDIS_CATEGORY_LOGICAL_FP, ZYDIS_CATEGORY_SHIFT});
}

void NoteEffects(const ZydisDecodedInstruction& in, Operands operands, bool is_go,
                 Instruction& out) {
  out.does_nothing = IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_NOP, ZYDIS_MNEMONIC_ENDBR64});
  out.keeps_arguments = out.does_nothing || IsPlainComputation(in);
  if (out.does_nothing) return;
  for (const ZydisDecodedOperand& operand : operands) {
    const bool is_written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN) {
      out.reads_memory = true;
      if (is_written) out.keeps_arguments = false;
      out.is_go_stack_check = is_go && in.mnemonic == ZYDIS_MNEMONIC_CMP &&
                              operand.mem.base == ZYDIS_REGISTER_R14 &&
                              operand.mem.disp.value == 16;
    } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && is_written &&
               HoldsArgument(operand.reg.value, is_go)) {
      out.keeps_arguments = false;
    } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && is_written &&
               NumberOf(operand.reg.value) == kRegisters.sp) {
      const bool subtracts = in.mnemonic == ZYDIS_MNEMONIC_SUB;
      if ((subtracts || in.mnemonic == ZYDIS_MNEMONIC_ADD) &&
          operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        out.stack_growth =
            static_cast<int32_t>(subtracts ? operands[1].imm.value.s : -operands[1].imm.value.s);
      } else {
        out.keeps_arguments = false;
      }
    }
  }
}

}  // namespace

std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go) {
  ZydisDecodedInstruction in;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  if (code.empty() || ZYAN_FAILED(ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(), &in,
                                                         operands.data())) != 0) {
    return std::nullopt;
  }
  Instruction out = WithFlow(in, address);
  out.mnemonic = ZydisMnemonicGetString(in.mnemonic);
  out.hazard = HazardOf(in);
  out.is_emulated = out.hazard.empty() && IsEmulated(in);
  NoteEffects(in, Operands(operands.data(), in.operand_count), is_go, out);
  NoteAddresses(in, operands, out);
  out.releases_stack =
      out.stack_growth < 0 || IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_POP, ZYDIS_MNEMONIC_LEAVE});
  return out;
}

std::string Disassemble(std::string_view code, uint64_t address) {
  ZydisDecodedInstruction in;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                            ZYDIS_PADDING_DISABLED);
  std::array<char, 256> text{};
  if (ZYAN_FAILED(
          ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(), &in, operands.data())) != 0)
    return "?";
  ZydisFormatterFormatInstruction(&formatter, &in, operands.data(), in.operand_count_visible,
                                  text.data(), text.size(), address, nullptr);
  return text.data();
}

std::span<const uint32_t> ArgumentRegisters(bool is_go) {
  static constexpr auto kInC = std::to_array<uint32_t>({5, 4, 1, 2, 8, 9});
  static constexpr auto kInGo = std::to_array<uint32_t>({0, 3, 2, 5, 4, 8, 9, 10, 11});
  return is_go ? std::span<const uint32_t>(kInGo) : kInC;
}

std::optional<NamedRegister> RegisterNamed(std::string_view name) {
  for (int i = ZYDIS_REGISTER_AL; i <= ZYDIS_REGISTER_R15; ++i) {
    const auto reg = static_cast<ZydisRegister>(i);
    if (name == ZydisRegisterGetString(reg))
      return NamedRegister{*NumberOf(reg), IsHighByte(reg) ? 8U : 0};
  }
  if (name == "rip") return NamedRegister{kRegisters.pc, 0};
  return std::nullopt;
}

std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address) {
  ZydisDecodedInstruction in;
  if (code.empty() || ZYAN_FAILED(ZydisDecoderDecodeInstruction(&Decoder(), nullptr, code.data(),
                                                                code.size(), &in)) != 0) {
    return std::nullopt;
  }
  return WithFlow(in, address);
}

FrameShape PlainFrame(int64_t bytes) { return {kRegisters.sp, bytes + 8, -8}; }

// Only a frame pointer that the function sets up first thing.
std::optional<FrameShape> FrameShapeAt(std::string_view code, uint64_t offset) {
  constexpr std::string_view kEndbr64 = "\xf3\x0f\x1e\xfa";
  constexpr std::string_view kPushRbp = "\x55";
  constexpr std::string_view kMoveRspToRbp = "\x48\x89\xe5";
  constexpr int kMaxBetween = 8;  // the compiler may schedule other work between the two
  size_t at = code.starts_with(kEndbr64) ? kEndbr64.size() : 0;
  if (!code.substr(at++).starts_with(kPushRbp)) return std::nullopt;
  const uint64_t saved_at = at;
  for (int i = 0; i < kMaxBetween; ++i) {
    if (code.substr(at).starts_with(kMoveRspToRbp)) {
      if (offset != saved_at && offset < at + kMoveRspToRbp.size()) break;
      return FrameShape{offset == saved_at ? kRegisters.sp : kRegisters.fp, 16, -8, -16};
    }
    const std::optional<Instruction> next = DecodeFlow(code.substr(at), at);
    if (!next || next->flow != Instruction::Flow::kNext) break;
    at = next->end;
  }
  return std::nullopt;
}

// Here that code is libc's, and has unwind information.
std::optional<int64_t> SignalRegistersAt(std::string_view /*code*/) { return std::nullopt; }

std::optional<uint64_t> SlotOfStub(std::string_view code, uint64_t address) {
  std::optional<Instruction> jump = Decode(code, address);
  if (jump && jump->does_nothing) jump = Decode(code.substr(jump->end - address), jump->end);
  if (!jump) return std::nullopt;
  if (jump->flow == Instruction::Flow::kIndirectJump) return jump->refers_to;
  // With retpolines, a stub loads the word into r11, and goes to shared code that jumps there.
  constexpr std::string_view kLoadR11 = "\x4c\x8b\x1d";
  if (!code.starts_with(kLoadR11)) return std::nullopt;
  const std::optional<Instruction> next = DecodeFlow(code.substr(jump->end - address), jump->end);
  return next && next->target ? jump->refers_to : std::nullopt;
}

std::vector<PossibleBranch> FindPossibleBranches(std::string_view code, uint64_t address,
                                                 Reach reach) {
  std::vector<PossibleBranch> found;
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  const size_t length = reach == Reach::kShort ? 2 : 5;  // from the last byte of the opcode
  for (size_t at = 0; at + length <= code.size(); ++at) {
    const uint8_t opcode = bytes[at];
    const uint64_t end = address + at + length;
    if (reach == Reach::kShort) {
      if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0 || opcode == 0xeb) {
        found.push_back({end + Load<int8_t>(bytes + at + 1), address + at});
      }
    } else if ((opcode & 0xfe) == 0xe8 ||
               ((opcode & 0xf0) == 0x80 && at > 0 && bytes[at - 1] == 0x0f)) {
      found.push_back({end + Load<int32_t>(bytes + at + 1), address + at});
    }
  }
  return found;
}

}  // namespace pmud
