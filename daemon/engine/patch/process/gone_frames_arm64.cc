// The return address has no fixed place here. A call that is under way has it in the link register,
// somewhere below its frame address, or in a signal frame. So its thread must be standing still.
#include <algorithm>

#include "abi/agent.h"
#include "abi/arch.h"
#include "common/text.h"
#include "daemon/engine/patch/process/gone_frames.h"
#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {
namespace {

constexpr uint64_t kMaxSearchedBytes = 1 << 20;

struct StillThread {
  uint64_t sp = 0;
  uint64_t pc = 0;
  // It is known only of a thread that we have stopped.
  std::optional<uint64_t> link;

  bool operator==(const StillThread&) const = default;
};

// Returns nothing unless the thread is stopped, or sleeps in a system call.
std::optional<StillThread> ReadStillThread(pid_t tid) {
  if (const std::optional<user_regs_struct> thread = RegistersOf(tid))
    return StillThread{thread->sp, thread->pc, thread->regs[PMUD_REG_LINK]};
  // The line has the call's number, and then "0x" before each argument, the sp and the pc.
  constexpr size_t kParts = 9;
  const Result<std::string> line = ReadFile(fmt::format("/proc/{}/syscall", tid));
  if (!line.ok()) return std::nullopt;
  const std::vector<std::string_view> parts = Split(*line, 'x');
  if (parts.size() != kParts) return std::nullopt;
  const auto leading_number = [](std::string_view part) {
    return ParseNumber<uint64_t>(part.substr(0, part.find_first_of(" \n")), 16).value_or(0);
  };
  return StillThread{leading_number(parts[kParts - 2]), leading_number(parts[kParts - 1])};
}

bool IsReturnAddress(const pmud_agent_call& first, uint64_t word) {
  static const uint64_t mask = pmud_address_mask();
  return (word & mask) == first.return_address;
}

// Searches from the top down, a page at a time. With no pages left, it cannot rule the address out.
bool MayHoldReturnAddress(const pmud_agent_call& first, uint64_t start, uint64_t end,
                          const ProcessMemory& memory, uint64_t& pages_left) {
  while (end > start) {
    if (pages_left == 0) return true;
    --pages_left;
    const uint64_t from = std::max<uint64_t>(start, (end - 1) / PMUD_PAGE_BYTES * PMUD_PAGE_BYTES);
    const std::string words = memory.Read(from, end - from);
    for (size_t at = 0; at + sizeof(uint64_t) <= words.size(); at += sizeof(uint64_t)) {
      if (IsReturnAddress(first, Load<uint64_t>(&words[at]))) return true;
    }
    end = from;
  }
  return false;
}

bool MayBeInLinkRegister(const pmud_agent_call& first, const StillThread& thread) {
  constexpr uint64_t kMaxFunctionBytes = 1 << 20;
  if (thread.link) return IsReturnAddress(first, *thread.link);
  const bool has_jumped = first.jumped != PMUD_HAS_NOT_JUMPED || first.jump_target != 0;
  return has_jumped || thread.pc - first.pc < kMaxFunctionBytes;
}

}  // namespace

// This reads the stack afresh, since a page that was read before the thread stood still proves
// nothing.
bool GoneFrames::IsReturnAddressGone(const pmud_agent_call& first, uint64_t frame_address) {
  constexpr uint64_t kSignalHandlerBytes = 64 << 10;
  const auto tid = static_cast<pid_t>(first.tid);
  if (!tids_.contains(tid) || pages_left_ == 0) return false;
  const std::optional<StillThread> thread = ReadStillThread(tid);
  if (!thread) {
    // Nothing can be proven of a thread that runs, so it is not asked about again.
    tids_.erase(tid);
    return false;
  }
  const auto may_hold = [&](uint64_t start, uint64_t end) {
    return MayHoldReturnAddress(first, start, end, memory_, pages_left_);
  };
  const bool is_below_frame = frame_address - thread->sp <= kMaxSearchedBytes;
  if (is_below_frame) {
    if (MayBeInLinkRegister(first, *thread) || may_hold(thread->sp, frame_address)) return false;
  } else {
    // The thread may be on another stack, such as a fiber's or a signal handler's.
    if (may_hold(frame_address - kMaxSearchedBytes, frame_address)) return false;
    if (may_hold(thread->sp, thread->sp + kSignalHandlerBytes)) return false;
  }
  return ReadStillThread(tid) == thread;
}

}  // namespace pmud
