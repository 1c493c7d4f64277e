#include <elf.h>

#include <array>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/arch/processor.h"

namespace pmud {

const uint16_t kElfMachine = EM_X86_64;
const std::string_view kProcessorName = "x86-64";
const uint64_t kFixedInstructionBytes = 0;
const int64_t kReturnAddressBytes = 8;
const RegisterNumbers kRegisters{.count = x86::kRip + 1,
                                 .sp = x86::kRsp,
                                 .fp = x86::kRbp,
                                 .pc = x86::kRip,
                                 .first_vector = 17,
                                 .vector_count = 16};

std::span<const uint32_t> ArgumentRegisters(bool is_go) {
  using enum x86::Register;
  static constexpr auto kInC = std::to_array<uint32_t>({kRdi, kRsi, kRdx, kRcx, kR8, kR9});
  static constexpr auto kInGo =
      std::to_array<uint32_t>({kRax, kRbx, kRcx, kRdi, kRsi, kR8, kR9, kR10, kR11});
  if (is_go) return kInGo;
  return kInC;
}

std::optional<NamedRegister> RegisterNamed(std::string_view name) {
  for (int i = ZYDIS_REGISTER_AL; i <= ZYDIS_REGISTER_R15; ++i) {
    const auto reg = static_cast<ZydisRegister>(i);
    if (name != ZydisRegisterGetString(reg)) continue;
    return NamedRegister{.number = *NumberOf(reg), .low_bit = IsHighByte(reg) ? 8U : 0U};
  }
  if (name == "rip") return NamedRegister{.number = kRegisters.pc, .low_bit = 0};
  return std::nullopt;
}

// On x86-64 that code is part of libc, and has unwind information.
std::optional<int64_t> SignalRegistersAt(std::string_view /*code*/) { return std::nullopt; }

}  // namespace pmud
