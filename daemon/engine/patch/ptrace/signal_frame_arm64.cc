#include "daemon/engine/patch/ptrace/signal_frame_arm64.h"

#include <algorithm>

#include "daemon/engine/patch/ptrace/register_sets_arm64.h"

namespace pmud {
namespace {

// Debian 12's headers lack these sets.
constexpr int kStreamingSveSet = 0x40b;
constexpr int kGuardedStackSet = 0x410;

// The kernel's struct user_sve_header, whose own header clashes with glibc's.
struct SveHeader {
  uint32_t bytes;
  uint32_t max_bytes;
  uint16_t vector_bytes;
  uint16_t max_vector_bytes;
  uint16_t flags;
  uint16_t reserved;
};

std::string ReadIfLive(pid_t tid, int set) {
  constexpr uint16_t kHasSveRegisters = 1;
  const std::optional<SveHeader> header = ReadRegisterSetAs<SveHeader>(tid, set);
  if (!header || (header->flags & kHasSveRegisters) == 0) return {};
  return ReadRegisterSet(tid, set, header->bytes);
}

void AppendVectorRecord(const user_fpsimd_struct& vectors, std::string& frame) {
  fpsimd_context record{{FPSIMD_MAGIC, sizeof record}, vectors.fpsr, vectors.fpcr, {}};
  std::ranges::copy(vectors.vregs, record.vregs);
  AppendBytes(frame, record);
}

// After their headers, the set and the record have the registers in the same order.
void AppendSveRecord(std::string_view set, std::string& frame) {
  const uint16_t vector_bytes = Load<SveHeader>(set.data()).vector_bytes;
  const uint32_t bytes = (SVE_SIG_CONTEXT_SIZE(sve_vq_from_vl(vector_bytes)) + 15) / 16 * 16;
  std::string record;
  AppendBytes(record, sve_context{.head = {SVE_MAGIC, bytes}, .vl = vector_bytes});
  record += set.substr(sizeof(SveHeader));
  record.resize(bytes);
  frame += record;
}

}  // namespace

std::string ReadLiveSveRegisters(pid_t tid) { return ReadIfLive(tid, NT_ARM_SVE); }

Result<std::string> MakeSignalFrame(pid_t tid, const user_regs_struct& thread) {
  if (ReadRegisterSetAs<uint64_t>(tid, kGuardedStackSet).value_or(0) != 0)
    return Fail("it has a guarded control stack");
  if (!ReadIfLive(tid, kStreamingSveSet).empty()) return Fail("it is in SME's streaming mode");
  const auto vectors = ReadRegisterSetAs<user_fpsimd_struct>(tid, NT_PRFPREG);
  SignalFrame start{};
  if (!vectors || ptrace(PTRACE_GETSIGMASK, tid, sizeof(uint64_t), &start.context.uc_sigmask) != 0)
    return Error{"it has exited", ESRCH};

  // The kernel leaves the alternate stack as it is if the frame has no valid one.
  start.context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
  mcontext_t& saved = start.context.uc_mcontext;
  std::ranges::copy(thread.regs, saved.regs);
  saved.sp = thread.sp;
  saved.pc = thread.pc;
  saved.pstate = thread.pstate;
  std::string frame(reinterpret_cast<const char*>(&start),
                    offsetof(SignalFrame, context.uc_mcontext.__reserved));
  AppendVectorRecord(*vectors, frame);
  if (const std::string sve = ReadLiveSveRegisters(tid); !sve.empty()) AppendSveRecord(sve, frame);
  constexpr size_t kEndRecordBytes = 16;
  frame.append(kEndRecordBytes, '\0');
  if (frame.size() > sizeof(SignalFrame)) return Fail("its SVE registers have more than 512 bits");
  return frame;
}

}  // namespace pmud
