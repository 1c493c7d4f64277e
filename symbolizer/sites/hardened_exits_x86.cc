#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/sites/hardened_exits.h"

namespace pmud {
namespace {

using Kind = DisguisedExit::Kind;

// A retpoline's call leads just past the loop that catches speculation.
constexpr uint64_t kMaxTrapBytes = 32;

// One instruction. Bytes that are none have the mnemonic INVALID.
struct Decoded {
  Decoded(const ElfFile& file, Address address) {
    const std::string_view code = file.CodeAt(address);
    if (code.empty() || ZYAN_FAILED(ZydisDecoderDecodeFull(&Decoder(), code.data(), code.size(),
                                                           &in, operands.data())) != 0) {
      in = {};
    }
    end = address + in.length;
  }

  bool Is(ZydisMnemonic mnemonic) const { return in.mnemonic == mnemonic; }

  // The general register that an operand is, if it is one.
  std::optional<uint32_t> Register(size_t i) const {
    if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER) return std::nullopt;
    return NumberOf(operands[i].reg.value);
  }

  bool IsStackAt(size_t i, int64_t offset) const {
    const ZydisDecodedOperand& operand = operands[i];
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RSP &&
           operand.mem.index == ZYDIS_REGISTER_NONE && operand.mem.disp.value == offset;
  }

  bool DropsReturnAddress() const {
    if (Register(0) != NumberOf(ZYDIS_REGISTER_RSP)) return false;
    if (Is(ZYDIS_MNEMONIC_LEA)) return IsStackAt(1, sizeof(Address));
    return Is(ZYDIS_MNEMONIC_ADD) && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
           operands[1].imm.value.u == sizeof(Address);
  }

  ZydisDecodedInstruction in{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  Address end = 0;
};

//       call 2f
//   1:  pause; lfence; jmp 1b
//   2:  mov %reg,(%rsp); ret        or        lea 8(%rsp),%rsp; ret
std::optional<DisguisedExit> Retpoline(const ElfFile& file, const Decoded& call) {
  const uint64_t trap_bytes = call.in.raw.imm[0].value.u;
  if (call.in.raw.imm[0].is_relative == 0 || trap_bytes == 0 || trap_bytes > kMaxTrapBytes)
    return std::nullopt;
  const Decoded change(file, call.end + trap_bytes);
  if (Decoded(file, change.end).Is(ZYDIS_MNEMONIC_RET)) {
    if (change.DropsReturnAddress()) return DisguisedExit{Kind::kReturn};
    if (change.Is(ZYDIS_MNEMONIC_MOV) && change.IsStackAt(0, 0) && change.Register(1))
      return DisguisedExit{Kind::kJump, *change.Register(1)};
  }
  const Decoded trap(file, call.end);
  if (trap.Is(ZYDIS_MNEMONIC_PAUSE) && Decoded(file, trap.end).Is(ZYDIS_MNEMONIC_LFENCE))
    return DisguisedExit{Kind::kUnknown};
  return std::nullopt;
}

}  // namespace

std::optional<DisguisedExit> DisguisedExitAt(const ElfFile& file, Address address) {
  const Decoded first(file, address);
  if (first.Is(ZYDIS_MNEMONIC_CALL)) return Retpoline(file, first);
  if (!first.Register(0)) return std::nullopt;

  // push %reg; ret
  if (first.Is(ZYDIS_MNEMONIC_PUSH) && Decoded(file, first.end).Is(ZYDIS_MNEMONIC_RET))
    return DisguisedExit{Kind::kJump, *first.Register(0)};

  // pop %reg; lfence; jmp *%reg
  if (!first.Is(ZYDIS_MNEMONIC_POP)) return std::nullopt;
  Decoded jump(file, first.end);
  if (jump.Is(ZYDIS_MNEMONIC_LFENCE)) jump = Decoded(file, jump.end);
  if (jump.Is(ZYDIS_MNEMONIC_JMP) && jump.Register(0) == first.Register(0))
    return DisguisedExit{Kind::kReturn};
  return std::nullopt;
}

}  // namespace pmud
