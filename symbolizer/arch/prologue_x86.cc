// Runs a function's first instructions on symbols in place of values, to see where its arguments
// go.
#include <bitset>
#include <span>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"

namespace pmud {
namespace {

using Source = Spill::Source;
using Operand = ZydisDecodedOperand;

constexpr int kMaxInstructions = 256;
constexpr int64_t kWordBytes = 8;

// What a register holds: the low `bytes` of something that the call brought, or a frame address.
struct Content {
  Source source = Source::kUnknown;
  int64_t origin = 0;
  int64_t bytes = 0;
  std::optional<int64_t> cfa_offset;
};

class Prologue {
 public:
  Prologue() {
    for (const uint32_t reg : ArgumentRegisters(false))
      registers_[reg] = {Source::kRegister, reg, kWordBytes};
    registers_[kRegisters.sp].cfa_offset = -kReturnAddressBytes;
  }

  void Run(const ZydisDecodedInstruction& in, std::span<const Operand> operands) {
    const bool has_number =
        in.operand_count_visible == 2 && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    Content* target = operands.empty() ? nullptr : RegisterOf(operands[0]);
    std::optional<int64_t>& sp = registers_[kRegisters.sp].cfa_offset;
    if (in.mnemonic == ZYDIS_MNEMONIC_PUSH) {
      if (sp) *sp -= kWordBytes;
    } else if (IsMove(in, operands)) {
      Write(operands[0], Read(operands[1]));
    } else if (in.mnemonic == ZYDIS_MNEMONIC_LEA) {
      Write(operands[0], {.cfa_offset = FrameOffsetOf(operands[1])});
    } else if (has_number && target != nullptr && target->cfa_offset &&
               IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_SUB, ZYDIS_MNEMONIC_ADD})) {
      *target->cfa_offset += (in.mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1) * operands[1].imm.value.s;
    } else if (has_number && target != nullptr && in.mnemonic == ZYDIS_MNEMONIC_AND &&
               operands[1].imm.value.s == 1 && operands[0].size == 8) {
      target->bytes = std::min<int64_t>(target->bytes, 1);  // as clang does with a bool
    } else if (in.mnemonic != ZYDIS_MNEMONIC_OR || !has_number || operands[1].imm.value.s != 0) {
      for (const Operand& operand : operands) {
        if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) Write(operand, {});
      }
    }
  }

  std::vector<Spill> TakeSpills() { return std::move(spills_); }

 private:
  static bool IsVector(const Operand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
           ZydisRegisterGetClass(operand.reg.value) == ZYDIS_REGCLASS_XMM;
  }

  static bool IsMove(const ZydisDecodedInstruction& in, std::span<const Operand> operands) {
    return IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                                 ZYDIS_MNEMONIC_MOVSXD}) ||
           (in.meta.category == ZYDIS_CATEGORY_DATAXFER && in.operand_count_visible == 2 &&
            IsVector(operands[1]));
  }

  Content* RegisterOf(const Operand& operand) {
    const std::optional<uint32_t> reg =
        operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? NumberOf(operand.reg.value) : std::nullopt;
    return reg ? &registers_[*reg] : nullptr;
  }

  std::optional<int64_t> FrameOffsetOf(const Operand& operand) const {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.index != ZYDIS_REGISTER_NONE)
      return std::nullopt;
    const std::optional<uint32_t> base = NumberOf(operand.mem.base);
    if (!base || !registers_[*base].cfa_offset) return std::nullopt;
    return *registers_[*base].cfa_offset + operand.mem.disp.value;
  }

  Content Read(const Operand& operand) {
    Content content;
    if (IsVector(operand)) return {Source::kVectorRegister, 0, 2 * kWordBytes};
    if (const Content* reg = RegisterOf(operand)) {
      if (!IsHighByte(operand.reg.value)) content = *reg;
    } else if (const std::optional<int64_t> offset = FrameOffsetOf(operand); offset >= 0) {
      content = {Source::kCallersStack, *offset, kWordBytes};
    } else if (offset) {
      content = Reload(*offset);
    }
    content.bytes = std::min<int64_t>(content.bytes, operand.size / 8);
    return content;
  }

  // What the last store put there, unless a later one overlaps it.
  Content Reload(int64_t offset) const {
    const auto overlaps = [offset](const Spill& spill) {
      return spill.cfa_offset < offset + kWordBytes && offset < spill.cfa_offset + spill.bytes;
    };
    const auto last = std::find_if(spills_.rbegin(), spills_.rend(),
                                   [&](const Spill& spill) { return spill.cfa_offset == offset; });
    if (last == spills_.rend()) return {};
    const auto later = std::find_if(last.base(), spills_.end(), [&](const Spill& spill) {
      return overlaps(spill) && spill.cfa_offset < offset + last->bytes;
    });
    return later == spills_.end() ? Content{last->source, last->origin, last->bytes} : Content{};
  }

  void Write(const Operand& operand, const Content& content) {
    const int64_t bytes = operand.size / 8;
    if (Content* reg = RegisterOf(operand)) {
      *reg = IsHighByte(operand.reg.value) ? Content{} : content;
    } else if (const std::optional<int64_t> offset = FrameOffsetOf(operand)) {
      const int64_t known = std::min(bytes, content.bytes);
      if (known > 0) spills_.push_back({*offset, known, content.source, content.origin});
      if (known < bytes) spills_.push_back({*offset + known, bytes - known});
    }
  }

  std::array<Content, 16> registers_;
  std::vector<Spill> spills_;  // in the order of the stores
};

// Notes which registers a function reads before it writes them, in the order of the addresses.
class RegisterUse {
 public:
  void Run(const ZydisDecodedInstruction& in, std::span<const Operand> operands) {
    // The first only saves a register or aligns the stack, and the second names one for its length.
    if (IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_PUSH, ZYDIS_MNEMONIC_NOP})) return;
    const bool is_clearing =
        IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_XOR, ZYDIS_MNEMONIC_SUB, ZYDIS_MNEMONIC_SBB}) &&
        IsRegister(operands[0]) && IsRegister(operands[1]) &&
        operands[0].reg.value == operands[1].reg.value;
    for (const Operand& operand : operands) {
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
        Read(operand.mem.base);
        Read(operand.mem.index);
      } else if (IsRegister(operand) && (operand.actions & ZYDIS_OPERAND_ACTION_READ) != 0 &&
                 !is_clearing) {
        Read(operand.reg.value);
      }
    }
    if (in.operand_count_visible == 2 && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
        IsRegister(operands[1]) && operands[1].reg.value == ZYDIS_REGISTER_XMM15) {
      saves_last_vector_ = saves_last_vector_ || !has_written_last_vector_;
    }
    for (const Operand& operand : operands) {
      if (IsRegister(operand) && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
        Write(operand.reg.value);
    }
  }

  bool reads(uint32_t reg) const { return read_[reg]; }
  bool saves_last_vector() const { return saves_last_vector_; }

 private:
  static bool IsRegister(const Operand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER;
  }

  void Read(ZydisRegister reg) {
    if (const std::optional<uint32_t> number = NumberOf(reg); number && !written_[*number])
      read_.set(*number);
  }

  void Write(ZydisRegister reg) {
    if (const std::optional<uint32_t> number = NumberOf(reg)) written_.set(*number);
    if (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) == ZYDIS_REGISTER_ZMM15)
      has_written_last_vector_ = true;
  }

  std::bitset<16> read_;
  std::bitset<16> written_;
  bool has_written_last_vector_ = false;
  bool saves_last_vector_ = false;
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

}  // namespace

std::span<const uint32_t> MicrosoftArgumentRegisters() {
  static constexpr auto kNumbers = std::to_array<uint32_t>({2, 1, 8, 9});  // rcx, rdx, r8, r9
  return kNumbers;
}

// Such a function reads neither rdi nor rsi. It also stores its arguments above its return address,
// or saves xmm15 for its caller, or reads rcx and has nobody to pass the other two on to.
bool LooksLikeMicrosoftCode(std::string_view code) {
  constexpr size_t kMaxBytes = 4096;
  const std::span<const uint32_t> by_default = ArgumentRegisters(false);
  RegisterUse use;
  bool may_pass_on = false;
  for (size_t at = 0; at < code.size() && !may_pass_on;) {
    ZydisDecodedInstruction in;
    std::array<Operand, ZYDIS_MAX_OPERAND_COUNT> operands{};
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&Decoder(), &code[at], code.size() - at, &in,
                                           operands.data())) != 0) {
      return false;
    }
    use.Run(in, std::span(operands).first(in.operand_count));
    if (use.reads(by_default[0]) || use.reads(by_default[1])) return false;
    at += in.length;
    const bool is_jump =
        IsOneOf(in.meta.category, {ZYDIS_CATEGORY_COND_BR, ZYDIS_CATEGORY_UNCOND_BR});
    const bool jumps_out = is_jump && (operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
                                       at + operands[0].imm.value.u >= code.size());
    may_pass_on = jumps_out || at > kMaxBytes ||
                  IsOneOf(in.meta.category, {ZYDIS_CATEGORY_CALL, ZYDIS_CATEGORY_SYSCALL});
  }
  return use.saves_last_vector() || StoresArgumentAboveReturnAddress(code) ||
         (!may_pass_on && use.reads(MicrosoftArgumentRegisters()[0]));
}

std::vector<Spill> FindSpills(std::string_view code) {
  Prologue prologue;
  for (int i = 0; i < kMaxInstructions && !code.empty(); ++i) {
    ZydisDecodedInstruction in;
    std::array<Operand, ZYDIS_MAX_OPERAND_COUNT> operands{};
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(), &in,
                                           operands.data())) != 0 ||
        in.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) {
      break;
    }
    prologue.Run(in, std::span(operands).first(in.operand_count));
    code.remove_prefix(in.length);
  }
  return prologue.TakeSpills();
}

}  // namespace pmud
