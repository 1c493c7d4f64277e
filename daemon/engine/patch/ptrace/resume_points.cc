#include "daemon/engine/patch/ptrace/resume_points.h"

#include <algorithm>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {
namespace {

// A handler that uses more stack than this hides its signal frame.
constexpr uint64_t kSearchedStackBytes = 256 << 10;
constexpr int kMaxStacks = 4;

// A handler may run on an alternate stack. If so, this returns the sp on the stack that it left.
std::optional<uint64_t> SearchStack(pid_t tid, uint64_t sp, const ProcessMemory& memory,
                                    const std::vector<Mapping>& mappings,
                                    std::vector<ResumePoint>& points) {
  const Mapping* mapping = MappingAround(mappings, sp);
  if (mapping == nullptr) return std::nullopt;
  const uint64_t start = sp - sp % sizeof(uint64_t);
  const std::string stack = memory.Read(start, std::min(mapping->end - start, kSearchedStackBytes));
  std::optional<uint64_t> other_sp;
  for (size_t at = 0; at < stack.size(); at += sizeof(uint64_t)) {
    const std::optional<SignalContext> context =
        RecogniseSignalContext(std::string_view(stack).substr(at));
    if (!context) continue;
    points.push_back({tid, context->pc, start + at + offsetof(SignalContext, pc)});
    if (context->sp - start >= stack.size()) other_sp = context->sp;
  }
  return other_sp;
}

}  // namespace

std::vector<ResumePoint> FindResumePoints(const std::vector<pid_t>& tids,
                                          const ProcessMemory& memory,
                                          const std::vector<Mapping>& mappings) {
  std::vector<ResumePoint> points;
  for (const pid_t tid : tids) {
    const std::optional<user_regs_struct> thread = RegistersOf(tid);
    if (!thread) continue;
    points.push_back({tid, PcOf(*thread)});
    std::optional<uint64_t> sp = SpOf(*thread);
    for (int stack = 0; sp && stack < kMaxStacks; ++stack)
      sp = SearchStack(tid, *sp, memory, mappings, points);
  }
  return points;
}

void MoveResumePoint(ResumePoint& point, uint64_t pc, const ProcessMemory& memory) {
  point.pc = pc;
  if (point.stored_at != 0) {
    (void)memory.WriteAs(point.stored_at, pc);  // This fails only if the process is gone.
  } else if (std::optional<user_regs_struct> thread = RegistersOf(point.tid)) {
    SetPc(*thread, pc);
    SetRegisters(point.tid, *thread);
  }
}

const Mapping* MappingAround(const std::vector<Mapping>& mappings, uint64_t address) {
  const auto found = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
  return found != mappings.end() && found->Contains(address) ? &*found : nullptr;
}

}  // namespace pmud
