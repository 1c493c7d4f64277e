#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/sites/hardened_exits.h"

namespace pmud {
namespace {

using Kind = HardenedExit::Kind;

// A retpoline's call leads just past the loop that catches speculation.
constexpr uint64_t kMaxTrapBytes = 32;

// One instruction of the file. Bytes that are no instruction have the mnemonic INVALID.
struct Decoded : X86Instruction {
  Decoded(const ElfFile& file, Address address)
      : X86Instruction(DecodeX86(file.CodeAt(address)).value_or(X86Instruction())),
        end(address + info.length) {}

  std::optional<uint32_t> Register(size_t i) const { return GeneralRegisterOf(operands[i]); }

  // Whether the operand is `offset(%rsp)`.
  bool IsStackAt(size_t i, int64_t offset) const {
    const ZydisDecodedOperand& operand = operands[i];
    return IsMemory(operand) && operand.mem.base == ZYDIS_REGISTER_RSP &&
           operand.mem.index == ZYDIS_REGISTER_NONE && operand.mem.disp.value == offset;
  }

  bool DropsReturnAddress() const {
    if (Register(0) != x86::kRsp) return false;
    if (Is(ZYDIS_MNEMONIC_LEA)) return IsStackAt(1, sizeof(Address));
    return Is(ZYDIS_MNEMONIC_ADD) && IsImmediate(operands[1]) &&
           operands[1].imm.value.u == sizeof(Address);
  }

  Address end;
};

// A retpoline for a jump replaces the address that its call pushed. One for a return drops it.
//
//       call 2f
//   1:  pause; lfence; jmp 1b
//   2:  mov %reg,(%rsp); ret        or        lea 8(%rsp),%rsp; ret
std::optional<HardenedExit> Retpoline(const ElfFile& file, const Decoded& call) {
  const uint64_t trap_bytes = call.info.raw.imm[0].value.u;
  if (call.info.raw.imm[0].is_relative == 0 || trap_bytes == 0 || trap_bytes > kMaxTrapBytes)
    return std::nullopt;
  const Decoded change(file, call.end + trap_bytes);
  if (Decoded(file, change.end).Is(ZYDIS_MNEMONIC_RET)) {
    if (change.DropsReturnAddress()) return HardenedExit{Kind::kReturn};
    if (change.Is(ZYDIS_MNEMONIC_MOV) && change.IsStackAt(0, 0) && change.Register(1))
      return HardenedExit{Kind::kJump, *change.Register(1)};
  }
  const Decoded trap(file, call.end);
  if (trap.Is(ZYDIS_MNEMONIC_PAUSE) && Decoded(file, trap.end).Is(ZYDIS_MNEMONIC_LFENCE))
    return HardenedExit{Kind::kUnknown};
  return std::nullopt;
}

// Every instruction is asked about, and this spares most of them a second decoding.
bool MayBeCallPushOrPop(std::string_view code) {
  constexpr std::string_view kPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";
  // The high four bits of a REX prefix, and of a push or pop of a register.
  constexpr int kRex = 4;
  constexpr int kPushOrPopRegister = 5;
  for (const char byte : code.substr(0, ZYDIS_MAX_INSTRUCTION_LENGTH)) {
    const int high_bits = static_cast<uint8_t>(byte) >> 4;
    if (high_bits == kRex || kPrefixes.find(byte) != std::string_view::npos) continue;
    // The others are the indirect pop, the direct call, and the indirect call or push.
    return high_bits == kPushOrPopRegister || IsOneOf(byte, {'\x8f', '\xe8', '\xff'});
  }
  return false;
}

}  // namespace

std::optional<HardenedExit> HardenedExitAt(const ElfFile& file, Address address) {
  if (!MayBeCallPushOrPop(file.CodeAt(address))) return std::nullopt;
  const Decoded first(file, address);
  if (first.Is(ZYDIS_MNEMONIC_CALL)) return Retpoline(file, first);
  if (!first.Register(0)) return std::nullopt;

  // push %reg; ret
  if (first.Is(ZYDIS_MNEMONIC_PUSH) && Decoded(file, first.end).Is(ZYDIS_MNEMONIC_RET))
    return HardenedExit{Kind::kJump, *first.Register(0)};

  // pop %reg; lfence; jmp *%reg
  if (!first.Is(ZYDIS_MNEMONIC_POP)) return std::nullopt;
  Decoded jump(file, first.end);
  if (jump.Is(ZYDIS_MNEMONIC_LFENCE)) jump = Decoded(file, jump.end);
  if (jump.Is(ZYDIS_MNEMONIC_JMP) && jump.Register(0) == first.Register(0))
    return HardenedExit{Kind::kReturn};
  return std::nullopt;
}

}  // namespace pmud
