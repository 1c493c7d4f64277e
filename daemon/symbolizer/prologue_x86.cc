// Runs a function's first instructions on symbols in place of values, to see where its arguments
// go.
#include <span>

#include "daemon/symbolizer/decoding_x86.h"
#include "daemon/symbolizer/instruction.h"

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

}  // namespace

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
