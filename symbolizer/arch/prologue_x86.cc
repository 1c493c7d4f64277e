#include <bitset>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"

namespace pmud {
namespace {

using Source = Spill::Source;
using Operand = ZydisDecodedOperand;

constexpr int64_t kWordBytes = 8;

int64_t BytesOf(const Operand& operand) { return operand.size / 8; }

bool IsVector(const Operand& operand) {
  return IsRegister(operand) && ZydisRegisterGetClass(operand.reg.value) == ZYDIS_REGCLASS_XMM;
}

bool IsMove(const X86Instruction& in) {
  if (IsOneOf(in.info.mnemonic, {ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                                 ZYDIS_MNEMONIC_MOVSXD})) {
    return true;
  }
  // These copy the low bytes of a vector register, or to them.
  return in.info.operand_count_visible == 2 &&
         (IsVector(in.operands[0]) || IsVector(in.operands[1])) &&
         IsOneOf(
             in.info.mnemonic,
             {ZYDIS_MNEMONIC_MOVSS, ZYDIS_MNEMONIC_MOVSD, ZYDIS_MNEMONIC_MOVD, ZYDIS_MNEMONIC_MOVQ,
              ZYDIS_MNEMONIC_MOVAPS, ZYDIS_MNEMONIC_MOVAPD, ZYDIS_MNEMONIC_MOVUPS,
              ZYDIS_MNEMONIC_MOVLPD, ZYDIS_MNEMONIC_MOVLPS, ZYDIS_MNEMONIC_VMOVSS,
              ZYDIS_MNEMONIC_VMOVSD, ZYDIS_MNEMONIC_VMOVD, ZYDIS_MNEMONIC_VMOVQ,
              ZYDIS_MNEMONIC_VMOVAPS, ZYDIS_MNEMONIC_VMOVAPD, ZYDIS_MNEMONIC_VMOVLPD});
}

// What is known of a register's value. It is either the low `bytes` of something that the caller
// passed, as in Spill, or the address `cfa_offset` in the frame.
struct Content {
  Source source = Source::kUnknown;
  int64_t origin = 0;
  int64_t bytes = 0;
  std::optional<int64_t> cfa_offset;
};

// Runs a function's first instructions symbolically: instead of a value, each register holds a note
// of where its value came from.
class SpillTracker {
 public:
  SpillTracker() {
    for (const uint32_t reg : ArgumentRegisters(/*is_go=*/false))
      registers_[reg] = {Source::kRegister, reg, kWordBytes};
    for (uint32_t number = 0; number < kVectorArgumentRegisters; ++number)
      vectors_[number] = {Source::kVectorRegister, number, 2 * kWordBytes};
    registers_[kRegisters.sp].cfa_offset = -kReturnAddressBytes;
  }

  void Run(const X86Instruction& in) {
    if (in.Is(ZYDIS_MNEMONIC_PUSH)) {
      std::optional<int64_t>& sp = registers_[kRegisters.sp].cfa_offset;
      if (sp) *sp -= kWordBytes;
    } else if (IsMove(in)) {
      Write(in.operands[0], Read(in.operands[1]));
    } else if (in.Is(ZYDIS_MNEMONIC_LEA)) {
      Write(in.operands[0], {.cfa_offset = FrameOffsetOf(in.operands[1])});
    } else {
      RunComputation(in);
    }
  }

  std::vector<Spill> TakeSpills() { return std::move(spills_); }

 private:
  void RunComputation(const X86Instruction& in) {
    if (in.info.operand_count_visible == 2 && IsImmediate(in.operands[1])) {
      const int64_t number = in.operands[1].imm.value.s;
      Content* reg = RegisterOf(in.operands[0]);
      const bool adds = in.Is(ZYDIS_MNEMONIC_ADD);
      if (reg != nullptr && reg->cfa_offset && (adds || in.Is(ZYDIS_MNEMONIC_SUB))) {
        *reg->cfa_offset += adds ? number : -number;
        return;
      }
      // Clang masks a bool before it stores it.
      if (reg != nullptr && in.Is(ZYDIS_MNEMONIC_AND) && number == 1 &&
          BytesOf(in.operands[0]) == 1) {
        reg->bytes = std::min<int64_t>(reg->bytes, 1);
        return;
      }
      // This changes nothing. It is how a stack probe touches a page.
      if (in.Is(ZYDIS_MNEMONIC_OR) && number == 0) return;
    }
    // Whatever any other instruction writes is unknown.
    for (const Operand& operand : in.all_operands()) {
      if (IsWritten(operand)) Write(operand, {});
    }
  }

  // Null unless the operand is a general or a vector register.
  Content* RegisterOf(const Operand& operand) {
    if (IsRegister(operand) &&
        IsOneOf(ZydisRegisterGetClass(operand.reg.value),
                {ZYDIS_REGCLASS_XMM, ZYDIS_REGCLASS_YMM, ZYDIS_REGCLASS_ZMM})) {
      return &vectors_.at(ZydisRegisterGetId(operand.reg.value));
    }
    const std::optional<uint32_t> reg = GeneralRegisterOf(operand);
    return reg ? &registers_[*reg] : nullptr;
  }

  // The CFA offset of a memory operand, if it is known to be on the stack.
  std::optional<int64_t> FrameOffsetOf(const Operand& operand) const {
    if (!IsMemory(operand) || operand.mem.index != ZYDIS_REGISTER_NONE) return std::nullopt;
    const std::optional<uint32_t> base = NumberOf(operand.mem.base);
    if (!base || !registers_[*base].cfa_offset) return std::nullopt;
    return *registers_[*base].cfa_offset + operand.mem.disp.value;
  }

  Content Read(const Operand& operand) {
    Content content;
    if (const Content* reg = RegisterOf(operand)) {
      if (!IsHighByte(operand.reg.value)) content = *reg;
    } else if (const std::optional<int64_t> offset = FrameOffsetOf(operand)) {
      const bool is_callers = *offset >= 0;
      content = is_callers ? Content{Source::kCallersStack, *offset, kWordBytes} : Reload(*offset);
    }
    content.bytes = std::min(content.bytes, BytesOf(operand));
    return content;
  }

  // What the last store at `offset` put there, unless a later store overlaps it.
  Content Reload(int64_t offset) const {
    const auto last = std::find_if(spills_.rbegin(), spills_.rend(),
                                   [&](const Spill& spill) { return spill.cfa_offset == offset; });
    if (last == spills_.rend()) return {};
    const int64_t end = offset + std::min(last->bytes, kWordBytes);
    const auto overlaps = [&](const Spill& spill) {
      return spill.cfa_offset < end && offset < spill.cfa_offset + spill.bytes;
    };
    if (std::any_of(last.base(), spills_.end(), overlaps)) return {};
    return {last->source, last->origin, last->bytes};
  }

  void Write(const Operand& operand, const Content& content) {
    if (Content* reg = RegisterOf(operand)) {
      *reg = IsHighByte(operand.reg.value) ? Content{} : content;
    } else if (const std::optional<int64_t> offset = FrameOffsetOf(operand)) {
      const int64_t bytes = BytesOf(operand);
      const int64_t known = std::min(bytes, content.bytes);
      if (known > 0) spills_.push_back({*offset, known, content.source, content.origin});
      if (known < bytes) spills_.push_back({*offset + known, bytes - known, Source::kUnknown});
    }
  }

  std::array<Content, x86::kGeneralRegisters> registers_;
  std::array<Content, 32> vectors_;
  std::vector<Spill> spills_;  // In the order of the stores.
};

// Notes which registers a function reads before it writes them. It takes the instructions in the
// order of their addresses, and ignores jumps.
class RegisterUse {
 public:
  void Run(const X86Instruction& in) {
    // A push only saves a register or aligns the stack, and a nop names one only to be longer.
    if (in.Is(ZYDIS_MNEMONIC_PUSH) || in.Is(ZYDIS_MNEMONIC_NOP)) return;
    const bool ignores_old_value = ClearsRegister(in);
    for (const Operand& operand : in.all_operands()) {
      const bool is_read = (operand.actions & ZYDIS_OPERAND_ACTION_READ) != 0;
      if (IsMemory(operand)) {
        Read(operand.mem.base);
        Read(operand.mem.index);
      } else if (IsRegister(operand) && is_read && !ignores_old_value) {
        Read(operand.reg.value);
      }
    }
    if (StoresXmm15(in) && !has_written_xmm15_) saves_xmm15_ = true;
    for (const Operand& operand : in.all_operands()) {
      if (IsRegister(operand) && IsWritten(operand)) Write(operand.reg.value);
    }
  }

  bool reads(uint32_t reg) const { return read_[reg]; }
  bool saves_xmm15() const { return saves_xmm15_; }

 private:
  // As in `xor %edi,%edi`.
  static bool ClearsRegister(const X86Instruction& in) {
    return IsOneOf(in.info.mnemonic,
                   {ZYDIS_MNEMONIC_XOR, ZYDIS_MNEMONIC_SUB, ZYDIS_MNEMONIC_SBB}) &&
           IsRegister(in.operands[0]) && IsRegister(in.operands[1]) &&
           in.operands[0].reg.value == in.operands[1].reg.value;
  }

  static bool StoresXmm15(const X86Instruction& in) {
    return in.info.operand_count_visible == 2 && IsMemory(in.operands[0]) &&
           IsRegister(in.operands[1]) && in.operands[1].reg.value == ZYDIS_REGISTER_XMM15;
  }

  void Read(ZydisRegister reg) {
    const std::optional<uint32_t> number = NumberOf(reg);
    if (number && !written_[*number]) read_.set(*number);
  }

  void Write(ZydisRegister reg) {
    if (const std::optional<uint32_t> number = NumberOf(reg)) written_.set(*number);
    if (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) == ZYDIS_REGISTER_ZMM15)
      has_written_xmm15_ = true;
  }

  std::bitset<x86::kGeneralRegisters> read_;
  std::bitset<x86::kGeneralRegisters> written_;
  bool has_written_xmm15_ = false;
  bool saves_xmm15_ = false;
};

bool StoresArgumentAboveReturnAddress(std::string_view code) {
  const std::span<const uint32_t> registers = MicrosoftArgumentRegisters();
  for (const Spill& spill : FindSpills(code)) {
    for (int64_t i = 0; i < std::ssize(registers); ++i) {
      if (spill.source == Source::kRegister && spill.origin == registers[i] &&
          spill.cfa_offset == i * kWordBytes) {
        return true;
      }
    }
  }
  return false;
}

// Whether control may go to other code, which could use registers that the function never touches.
// The instruction ends at the offset `end` of a function of `function_bytes`.
bool MayLeaveFunction(const X86Instruction& in, size_t end, size_t function_bytes) {
  const ZydisInstructionCategory category = in.info.meta.category;
  if (IsOneOf(category, {ZYDIS_CATEGORY_CALL, ZYDIS_CATEGORY_SYSCALL})) return true;
  if (!IsOneOf(category, {ZYDIS_CATEGORY_COND_BR, ZYDIS_CATEGORY_UNCOND_BR})) return false;
  return !IsImmediate(in.operands[0]) || end + in.operands[0].imm.value.u >= function_bytes;
}

}  // namespace

std::vector<Spill> FindSpills(std::string_view code) {
  constexpr int kMaxInstructions = 256;
  SpillTracker tracker;
  for (int i = 0; i < kMaxInstructions; ++i) {
    const std::optional<X86Instruction> in = DecodeX86(code);
    if (!in || in->info.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) break;
    tracker.Run(*in);
    code.remove_prefix(in->info.length);
  }
  return tracker.TakeSpills();
}

FrameShape PlainFrame(int64_t bytes) {
  return {.base = kRegisters.sp, .cfa_offset = bytes + kWordBytes, .return_address = -kWordBytes};
}

// This recognizes only a frame pointer that the function sets up first thing.
std::optional<FrameShape> FrameShapeAt(std::string_view code, uint64_t offset) {
  constexpr std::string_view kEndbr64 = "\xf3\x0f\x1e\xfa";
  constexpr std::string_view kPushRbp = "\x55";
  constexpr std::string_view kMoveRspToRbp = "\x48\x89\xe5";
  // The compiler may schedule other work between the push and the move.
  constexpr int kMaxInstructionsBetween = 8;
  const auto frame_from = [](uint32_t base) {
    return FrameShape{.base = base,
                      .cfa_offset = 2 * kWordBytes,
                      .return_address = -kWordBytes,
                      .frame_pointer = -2 * kWordBytes};
  };

  const size_t push = code.starts_with(kEndbr64) ? kEndbr64.size() : 0;
  if (!code.substr(push).starts_with(kPushRbp)) return std::nullopt;
  const size_t after_push = push + kPushRbp.size();
  size_t at = after_push;
  for (int i = 0; i < kMaxInstructionsBetween; ++i) {
    if (code.substr(at).starts_with(kMoveRspToRbp)) {
      if (offset == after_push) return frame_from(kRegisters.sp);
      if (offset >= at + kMoveRspToRbp.size()) return frame_from(kRegisters.fp);
      break;
    }
    const std::optional<Instruction> next = DecodeFlow(code.substr(at), at);
    if (!next || next->flow != Instruction::Flow::kNext) break;
    at = next->end;
  }
  return std::nullopt;
}

std::span<const uint32_t> MicrosoftArgumentRegisters() {
  static constexpr auto kNumbers =
      std::to_array<uint32_t>({x86::kRcx, x86::kRdx, x86::kR8, x86::kR9});
  return kNumbers;
}

// Such a function reads neither rdi nor rsi, which hold the first two arguments by default. It also
// does one of these:
//   - It saves xmm15, which only Microsoft's convention asks of it.
//   - It stores its arguments above its return address.
//   - It reads rcx, and calls nothing to which it could be passing on rdi and rsi.
bool LooksLikeMicrosoftCode(std::string_view code) {
  constexpr size_t kMaxBytes = 4096;
  RegisterUse use;
  bool may_pass_arguments_on = false;
  for (size_t at = 0; at < code.size() && !may_pass_arguments_on;) {
    const std::optional<X86Instruction> in = DecodeX86(code.substr(at));
    if (!in) return false;
    use.Run(*in);
    if (use.reads(x86::kRdi) || use.reads(x86::kRsi)) return false;
    at += in->info.length;
    may_pass_arguments_on = MayLeaveFunction(*in, at, code.size()) || at > kMaxBytes;
  }
  return use.saves_xmm15() || StoresArgumentAboveReturnAddress(code) ||
         (!may_pass_arguments_on && use.reads(x86::kRcx));
}

}  // namespace pmud
