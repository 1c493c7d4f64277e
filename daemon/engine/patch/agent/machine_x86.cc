#include <asm/hwcap2.h>
#include <cpuid.h>
#include <sys/auxv.h>
#include <x86intrin.h>

#include "daemon/engine/patch/agent/machine.h"
#include "daemon/engine/patch/agent/tsc_clock.h"

static_assert(sizeof(pmud_hook) == 64);
asm(R"(
  .text
  .globl pmud_hooked_return
  .hidden pmud_hooked_return
pmud_hooked_return:
  lea 1f(%rip), %rcx
  mov %rsi, %rax
  sub %rcx, %rax
  lea 4f(%rip), %rcx
  lea 64(%rsi), %rdx
  sub %rcx, %rdx

  lea -128(%rsp), %rsp
  push %rax
  call *%rdi
1:
  lea 136(%rsp), %rsp
  jmp 2f
2:
  jmp 3f
3:
  lea -128(%rsp), %rsp
  push %rdx
  call *%rdi
4:
  lea 136(%rsp), %rsp
  ret
)");

namespace pmud {

Result<> CheckMachineCanRunAgent() {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0)
    return Fail(
        "a patch needs the instruction rdgsbase, which this machine lacks or has turned off");
  if (!KernelTrustsClock("tsc"))
    return Fail("a patch reads the TSC, and the kernel does not trust this machine's");
  return Ok{};
}

bool HasRdpid() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_RDPID) != 0;
}

uint64_t ReadTsc() {
  _mm_lfence();
  return __rdtsc();
}

bool EmulateReadingTsc(std::string_view code, user_regs_struct& thread) {
  constexpr std::string_view kReadTsc = "\x0f\x31";
  constexpr std::string_view kReadTscAndCpu = "\x0f\x01\xf9";
  const bool reads_cpu = code.starts_with(kReadTscAndCpu);
  if (!reads_cpu && !code.starts_with(kReadTsc)) return false;
  const uint64_t tsc = ReadTsc();
  thread.rax = tsc & UINT32_MAX;
  thread.rdx = tsc >> 32;
  if (reads_cpu) thread.rcx = 0;
  thread.rip += reads_cpu ? kReadTscAndCpu.size() : kReadTsc.size();
  return true;
}

bool SkipGuardedLoad(std::string_view code, user_regs_struct& thread) {
  constexpr std::string_view kLoad = "\x3e\x48\x8b\x07";  // ds mov (%rdi), %rax
  if (!code.starts_with(kLoad)) return false;
  thread.rip += kLoad.size();
  return true;
}

void BecomeFirstThread(pmud_control& /*control*/) {
  asm volatile("wrgsbase %0" : : "r"(uint64_t{1}));
}

}  // namespace pmud
