#include "daemon/engine/uprobe/calls/open_calls.h"

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "abi/arch.h"
#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/engine/uprobe/kernel/call_table.h"

namespace pmud {
namespace {

// A younger call is not looked at. Most are about to return, and under a uretprobe their frame
// changes as they do.
constexpr uint64_t kMinAgeNs = 100 * kNsPerMs;

// Returns false if the thread's memory is out of reach. What is not mapped reads as 0.
bool ReadWords(const pmud_hit& entry, uint64_t address, std::span<uint64_t> words) {
  std::ranges::fill(words, 0);
  const iovec to{words.data(), words.size_bytes()};
  const iovec from{reinterpret_cast<void*>(address), words.size_bytes()};
  // Either the main thread or the calling one may have exited.
  for (const uint32_t id : {entry.pid, entry.tid}) {
    const ssize_t bytes = process_vm_readv(static_cast<pid_t>(id), &to, 1, &from, 1, 0);
    if (bytes >= 0 || errno == EFAULT) return true;
  }
  return false;
}

std::optional<uint64_t> ReadWord(const pmud_hit& entry, uint64_t address) {
  uint64_t word = 0;
  if (!ReadWords(entry, address, {&word, 1})) return std::nullopt;
  return word;
}

// Searches from the top down, a page at a time. Memory that is out of reach may hold anything.
bool MayHoldReturnAddress(const pmud_call& call, uint64_t start, uint64_t end) {
  std::array<uint64_t, PMUD_PAGE_BYTES / sizeof(uint64_t)> page{};
  const auto is_return_address = [&call, mask = pmud_address_mask()](uint64_t word) {
    return pmud_frame_is_gone(&call.state, word & mask) == 0;
  };
  while (end > start) {
    const uint64_t page_start = (end - 1) & ~(PMUD_PAGE_BYTES - 1);
    const uint64_t from = std::max(start, page_start);
    const std::span<uint64_t> words = std::span(page).first((end - from) / sizeof(uint64_t));
    if (!ReadWords(call.hit, from, words)) return true;
    if (std::ranges::any_of(words, is_return_address)) return true;
    end = from;
  }
  return false;
}

struct BlockedThread {
  uint64_t sp;
  uint64_t pc;
  bool operator==(const BlockedThread&) const = default;
};

// Returns nothing while the thread is running. The file ends with "0xSP 0xPC" when it is not.
std::optional<BlockedThread> ReadBlockedThread(const pmud_hit& entry) {
  const Result<std::string> text =
      ReadFile(fmt::format("/proc/{}/task/{}/syscall", entry.pid, entry.tid));
  if (!text.ok()) return std::nullopt;
  const std::vector<std::string_view> parts = Split(*text, 'x');
  if (parts.size() < 3) return std::nullopt;
  const auto leading_number = [](std::string_view part) {
    return ParseNumber<uint64_t>(part.substr(0, part.find_first_of(" \n")), 16).value_or(0);
  };
  return BlockedThread{.sp = leading_number(parts[parts.size() - 2]),
                       .pc = leading_number(parts.back())};
}

// On a processor with a link register, the return address has no fixed place. A call that is under
// way has saved it somewhere below its frame address, or has it in a signal frame. It may be only
// in the register if the thread is in the function itself, or in one that it jumped to.
bool IsFrameGoneWithLinkRegister(const pmud_call_key& key, const pmud_call& call) {
  constexpr uint64_t kMaxFunctionBytes = 1 << 20;
  constexpr uint64_t kSignalHandlerBytes = 64 << 10;
  const std::optional<BlockedThread> thread = ReadBlockedThread(call.hit);
  if (!thread) return false;

  const uint64_t frame_address = key.place;
  const bool is_below_frame = frame_address - thread->sp <= PMUD_MAX_COPY_BYTES;
  if (is_below_frame) {
    const bool may_be_in_function = thread->pc - call.hit.pc < kMaxFunctionBytes;
    const bool has_jumped = call.state.jumped != PMUD_JUMPED_NOWHERE || call.state.jump_target != 0;
    if (may_be_in_function || has_jumped) return false;
    if (MayHoldReturnAddress(call, thread->sp, frame_address)) return false;
  } else {
    // The thread may be on another stack, such as a fiber's or a signal handler's.
    if (MayHoldReturnAddress(call, frame_address - PMUD_MAX_COPY_BYTES, frame_address))
      return false;
    if (MayHoldReturnAddress(call, thread->sp, thread->sp + kSignalHandlerBytes)) return false;
  }
  // The search proves nothing if the thread has run in the meantime.
  return ReadBlockedThread(call.hit) == thread;
}

// A goroutine's stack can move, so its frames are kept as a distance from the stack's end.
std::optional<uint64_t> FindFrameAddress(const pmud_call_key& key, const pmud_call& call) {
  if (key.kind == PMUD_FRAME_NATIVE) return key.place;
  const std::optional<uint64_t> stack_end = ReadWord(call.hit, key.owner + PMUD_GO_STACK_END);
  if (!stack_end) return std::nullopt;
  return *stack_end - key.place;
}

// Returns true only if that is proven.
bool IsFrameGone(const pmud_call_key& key, const pmud_call& call) {
  if (key.kind == PMUD_FRAME_MARKER || key.kind == PMUD_FRAME_GO_PAIR) return false;
  if (PMUD_HAS_LINK != 0) {
    // This needs the call's thread, and a goroutine may be on any.
    return key.kind == PMUD_FRAME_NATIVE && IsFrameGoneWithLinkRegister(key, call);
  }
  const std::optional<uint64_t> frame_address = FindFrameAddress(key, call);
  if (!frame_address) return false;
  const std::optional<uint64_t> word = ReadWord(call.hit, *frame_address);
  if (!word || pmud_frame_is_gone(&call.state, *word) == 0) return false;
  // Go may have moved the stack between the two reads.
  return FindFrameAddress(key, call) == frame_address;
}

class CallReview {
 public:
  CallReview(const BpfThreadMonitor& threads, bool is_last)
      : threads_(threads), is_last_(is_last) {}

  CallEntry Visit(const pmud_call_key& key, const pmud_call& call) {
    const bool is_process_gone = IsProcessGone(static_cast<pid_t>(key.pid));
    const bool is_under_way = call.state.serial != 0;
    if (!is_under_way) return is_process_gone ? CallEntry::kDelete : CallEntry::kKeep;
    const uint64_t ending = EndingOf(key, call, is_process_gone);
    if (is_last_ || ending != PMUD_ENDED_PENDING)
      found_.push_back({call.hit.time_ns, {key, call.state.serial, ending}});
    return CallEntry::kKeep;
  }

  std::vector<pmud_verdict> OldestFirst() {
    std::ranges::sort(found_, {}, &Found::entry_ns);
    std::vector<pmud_verdict> verdicts;
    verdicts.reserve(found_.size());
    for (const Found& found : found_) verdicts.push_back(found.verdict);
    return verdicts;
  }

 private:
  struct Found {
    uint64_t entry_ns;
    pmud_verdict verdict;
  };

  bool IsProcessGone(pid_t pid) {
    const auto known = is_gone_.find(pid);
    if (known != is_gone_.end()) return known->second;
    // If a member's process is no longer theirs to trace, it has called exec, which ended its
    // calls.
    const bool is_confined = threads_.object().config().is_confined != 0;
    const bool is_gone =
        HasExited(pid) || (is_confined && threads_.RoleOf(pid) != PMUD_ROLE_TARGET);
    is_gone_[pid] = is_gone;
    return is_gone;
  }

  uint64_t EndingOf(const pmud_call_key& key, const pmud_call& call, bool is_process_gone) const {
    const bool was_ended_by_thread_exit = call.state.end_reason != 0;
    if (was_ended_by_thread_exit) return pmud_unseen_end(&call.state);
    if (is_process_gone) return PMUD_ENDED_EXIT;
    const bool is_old_enough = call.hit.time_ns + kMinAgeNs < began_ns_;
    const bool may_look = is_old_enough || (is_last_ && call.state.return_address != 0);
    if (may_look && IsFrameGone(key, call)) return pmud_unseen_end(&call.state);
    return PMUD_ENDED_PENDING;
  }

  const BpfThreadMonitor& threads_;
  const bool is_last_;
  const uint64_t began_ns_ = NowNs();
  std::map<pid_t, bool> is_gone_;
  std::vector<Found> found_;
};

}  // namespace

Result<std::vector<pmud_verdict>> ReviewOpenCalls(const Programs& programs,
                                                  const BpfThreadMonitor& threads, bool is_last) {
  CallReview review(threads, is_last);
  const auto visit = [&review](const pmud_call_key& key, const pmud_call& call) {
    return review.Visit(key, call);
  };
  PMUD_TRY(VisitCalls(programs, visit));
  return review.OldestFirst();
}

}  // namespace pmud
