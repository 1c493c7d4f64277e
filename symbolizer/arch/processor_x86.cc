#include <elf.h>
#include <ucontext.h>

#include <array>
#include <cstddef>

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

const uint32_t kGoVectorArgumentRegisters = 15;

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

const uint64_t kSignalReturnSetupBytes = 7;

std::vector<int64_t> SignalRegistersAt(std::string_view code) {
  // mov $__NR_rt_sigreturn,%rax; syscall. An assembler may shorten the first to use %eax.
  constexpr std::string_view kLongForm{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9};
  constexpr std::string_view kShortForm{"\xb8\x0f\x00\x00\x00\x0f\x05", 7};
  if (!code.starts_with(kLongForm) && !code.starts_with(kShortForm)) return {};

  // The stack pointer points at a ucontext.
  using enum x86::Register;
  constexpr auto kInUcontextOrder =
      std::to_array<uint32_t>({kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15, kRdi, kRsi, kRbp, kRbx,
                               kRdx, kRax, kRcx, kRsp, kRip});
  std::vector<int64_t> offsets(kRegisters.count);
  int64_t offset = offsetof(ucontext_t, uc_mcontext);
  for (const uint32_t reg : kInUcontextOrder) {
    offsets[reg] = offset;
    offset += sizeof(uint64_t);
  }
  return offsets;
}

bool EndsWithThreadStart(std::string_view code) {
  return code.ends_with("\x31\xed\x5f\x41\xff\xd1");  // xor %ebp,%ebp; pop %rdi; call *%r9
}

}  // namespace pmud
