#include "daemon/engine/patch/ptrace/restartable_sequences.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {
namespace {

// Whether these bytes are a struct rseq that names a sequence around `pc`.
bool NamesSequenceAround(uint64_t pc, const std::string& bytes, const ProcessMemory& memory) {
  if (bytes.size() < sizeof(rseq)) return false;
  const auto cpu_at_start = Load<uint32_t>(bytes.data() + offsetof(rseq, cpu_id_start));
  const auto cpu = Load<uint32_t>(bytes.data() + offsetof(rseq, cpu_id));
  const auto address = Load<uint64_t>(bytes.data() + offsetof(rseq, rseq_cs));
  if (cpu != cpu_at_start || address == 0 || address % alignof(rseq_cs) != 0) return false;
  const std::optional<rseq_cs> sequence = memory.ReadAs<rseq_cs>(address);
  if (!sequence || sequence->version != 0) return false;
  // A sequence begins at the instruction after the one that sets the word.
  return pc - sequence->start_ip < sequence->post_commit_offset;
}

// Before Linux 5.13 the kernel does not tell. Libraries keep the struct in thread-local storage.
uint64_t SearchNearThreadPointer(pid_t tid, uint64_t pc, const ProcessMemory& memory) {
  constexpr uint64_t kBytesOnEachSide = 64 << 10;
  // A sequence can make no system call.
  if (SyscallOf(tid).value_or(Syscall()).number >= 0) return 0;
  const uint64_t middle = ThreadPointerOf(tid) / alignof(rseq) * alignof(rseq);
  if (middle < kBytesOnEachSide) return 0;
  PageReader reader(memory);
  for (uint64_t address = middle - kBytesOnEachSide; address < middle + kBytesOnEachSide;
       address += alignof(rseq)) {
    if (NamesSequenceAround(pc, reader.Read(address, sizeof(rseq)), memory))
      return address + offsetof(rseq, rseq_cs);
  }
  return 0;
}

}  // namespace

uint64_t AddressOfSequencePointer(pid_t tid, const user_regs_struct& thread,
                                  const ProcessMemory& memory) {
  __ptrace_rseq_configuration registration{};
  if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof registration, &registration) < 0)
    return SearchNearThreadPointer(tid, PcOf(thread), memory);
  if (registration.rseq_abi_pointer == 0) return 0;
  return registration.rseq_abi_pointer + offsetof(rseq, rseq_cs);
}

}  // namespace pmud
