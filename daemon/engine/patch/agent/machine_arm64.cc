#include "common/bytes.h"
#include "daemon/engine/patch/agent/machine.h"
#include "daemon/engine/patch/agent/tsc_clock.h"

// Each nop stands for an instruction with which a stub finds an address.
static_assert(sizeof(pmud_hook) == 64);
asm(R"(
  .text
  .p2align 2
  .globl pmud_hooked_return
  .hidden pmud_hooked_return
pmud_hooked_return:
  .irp place, 0, 64
  b 1f
1:
  b 2f
2:
  stp x16, x30, [sp, #-16]!
  nop
  add x16, x1, #\place
  nop
  nop
  blr x0
  ldp x16, x30, [sp], #16
  .endr
  ret
)");

namespace pmud {

Result<> CheckMachineCanRunAgent() {
  if (!KernelTrustsClock("arch_sys_counter"))
    return Fail("a patch reads the generic timer, and the kernel does not trust this machine's");
  return Ok{};
}

bool HasRdpid() { return false; }

uint64_t ReadTsc() {
  uint64_t ticks = 0;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}

bool EmulateReadingTsc(std::string_view code, user_regs_struct& thread) {
  constexpr uint32_t kReadIntoX0 = 0xd53be040;  // mrs x0, cntvct_el0
  if (code.size() < sizeof kReadIntoX0) return false;
  const uint32_t destination = Load<uint32_t>(code.data()) - kReadIntoX0;
  if (destination >= std::size(thread.regs)) return false;
  thread.regs[destination] = ReadTsc();
  thread.pc += sizeof kReadIntoX0;
  return true;
}

bool SkipGuardedLoad(std::string_view code, user_regs_struct& thread) {
  constexpr uint32_t kLoad = 0xf8400800;  // ldtr x0, [x0]
  constexpr uint32_t kRegisterBits = 0x3ff;
  if (code.size() < sizeof kLoad || (Load<uint32_t>(code.data()) & ~kRegisterBits) != kLoad)
    return false;
  thread.pc += sizeof kLoad;
  return true;
}

void BecomeFirstThread(pmud_control& control) { control.thread_numbers.only_number = 1; }

}  // namespace pmud
