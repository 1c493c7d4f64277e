// A thread has its number in its GS base, unless the program uses that itself.
#include "daemon/engine/patch/control/thread_numbers.h"

namespace pmud {
namespace {

bool UsesGsBase(const user_regs_struct& thread) {
  return thread.gs != 0 || thread.gs_base > PMUD_AGENT_UNTRACED;
}

void SetGsBase(pid_t tid, uint64_t number) {
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread || UsesGsBase(*thread) || thread->gs_base == number) return;
  thread->gs_base = number;
  SetRegisters(tid, *thread);
}

class NumbersInGsBase final : public ThreadNumbers {
 public:
  void Give(pid_t tid, uint64_t number) override { SetGsBase(tid, number); }
};

}  // namespace

std::unique_ptr<ThreadNumbers> MakeThreadNumbers(AddressSpace& /*space*/, pmud_control& /*control*/,
                                                 const pmud_agent_settings& /*settings*/) {
  return std::make_unique<NumbersInGsBase>();
}

Result<> CheckThreadsCanHaveNumbers(const AddressSpace& space) {
  for (const pid_t tid : space.tids) {
    const std::optional<user_regs_struct> registers = RegistersOf(tid);
    if (registers && UsesGsBase(*registers)) return Fail("it uses the GS register");
  }
  return Ok{};
}

void RemoveThreadNumbers(const AddressSpace& space) {
  for (const pid_t tid : space.tids) SetGsBase(tid, 0);
}

}  // namespace pmud
