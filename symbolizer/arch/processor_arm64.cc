#include <elf.h>

#include <array>

#include "common/text.h"
#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/arch/processor.h"

namespace pmud {

const uint16_t kElfMachine = EM_AARCH64;
const std::string_view kProcessorName = "arm64";
const uint64_t kFixedInstructionBytes = kInstructionBytes;
const int64_t kReturnAddressBytes = 0;
const RegisterNumbers kRegisters{.count = 33,
                                 .sp = 31,
                                 .fp = 29,
                                 .pc = 32,
                                 .link = kLinkRegister,
                                 .first_vector = 64,
                                 .vector_count = 32};

const uint32_t kGoVectorArgumentRegisters = 16;

std::span<const uint32_t> ArgumentRegisters(bool is_go) {
  static constexpr auto kInC = std::to_array<uint32_t>({0, 1, 2, 3, 4, 5, 6, 7});
  static constexpr auto kInGo =
      std::to_array<uint32_t>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  if (is_go) return kInGo;
  return kInC;
}

std::optional<NamedRegister> RegisterNamed(std::string_view name) {
  if (name == "sp") return NamedRegister{.number = kRegisters.sp, .low_bit = 0};
  if (!name.starts_with('x') && !name.starts_with('w')) return std::nullopt;
  const std::optional<uint32_t> number = ParseNumber<uint32_t>(name.substr(1));
  if (!number || *number >= kSpOrZero) return std::nullopt;
  return NamedRegister{.number = *number, .low_bit = 0};
}

const uint64_t kSignalReturnSetupBytes = kInstructionBytes;

std::vector<int64_t> SignalRegistersAt(std::string_view code) {
  // mov x8, #__NR_rt_sigreturn; svc #0
  constexpr std::string_view kReturnFromSignal{"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8};
  // The signal frame has a siginfo, and then a ucontext.
  constexpr int64_t kSiginfoBytes = 128;
  constexpr int64_t kRegistersInUcontext = 184;
  if (!code.starts_with(kReturnFromSignal)) return {};
  std::vector<int64_t> offsets(kRegisters.count);
  for (int64_t reg = 0; reg < kRegisters.count; ++reg)
    offsets[reg] = kSiginfoBytes + kRegistersInUcontext + reg * int64_t{sizeof(uint64_t)};
  return offsets;
}

bool EndsWithThreadStart(std::string_view code) {
  // ldp x1, x0, [sp], #16; blr x1
  constexpr std::string_view kPopAndCall{"\xe1\x03\xc1\xa8\x20\x00\x3f\xd6", 8};
  return code.ends_with(kPopAndCall);
}

}  // namespace pmud
