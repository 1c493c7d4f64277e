#include "daemon/engine/uprobe/calls/open_calls.h"

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

// Most younger calls are about to return, and under a uretprobe their frame changes as they do.
constexpr uint64_t kSettledNs = 100 * kNsPerMs;

// Returns false if the thread's memory is out of reach. What is not mapped reads as 0.
bool ReadWords(const pmud_hit& hit, uint64_t address, std::span<uint64_t> words) {
  std::ranges::fill(words, 0);
  const iovec to{words.data(), words.size_bytes()};
  const iovec from{reinterpret_cast<void*>(address), words.size_bytes()};
  return std::ranges::any_of(std::array{hit.pid, hit.tid}, [&](uint32_t id) {
    return process_vm_readv(static_cast<pid_t>(id), &to, 1, &from, 1, 0) >= 0 || errno == EFAULT;
  });
}

std::optional<uint64_t> ReadWord(const pmud_hit& hit, uint64_t address) {
  uint64_t word = 0;
  return ReadWords(hit, address, {&word, 1}) ? std::optional(word) : std::nullopt;
}

// From the top down, a page at a time. Memory that is out of reach may hold anything.
bool MayHoldReturnAddress(const pmud_call& call, uint64_t start, uint64_t end) {
  std::array<uint64_t, PMUD_PAGE_BYTES / sizeof(uint64_t)> page{};
  const auto is_it = [&call, mask = pmud_address_mask()](uint64_t word) {
    return pmud_frame_is_gone(&call.state, word & mask) == 0;
  };
  while (end > start) {
    const uint64_t from = std::max<uint64_t>(start, (end - 1) & ~(PMUD_PAGE_BYTES - 1));
    const std::span<uint64_t> words = std::span(page).first((end - from) / sizeof(uint64_t));
    if (!ReadWords(call.hit, from, words) || std::ranges::any_of(words, is_it)) return true;
    end = from;
  }
  return false;
}

struct Resting {
  uint64_t sp;
  uint64_t pc;
  bool operator==(const Resting&) const = default;
};

// Nothing while it runs.
std::optional<Resting> WhereThreadRests(const pmud_hit& hit) {
  const Result<std::string> text =
      ReadFile(fmt::format("/proc/{}/task/{}/syscall", hit.pid, hit.tid));
  const std::vector<std::string_view> words = Split(text.ok() ? std::string_view(*text) : "", 'x');
  if (words.size() < 3) return std::nullopt;
  const auto number = [](std::string_view word) {
    return ParseNumber<uint64_t>(word.substr(0, word.find_first_of(" \n")), 16).value_or(0);
  };
  return Resting{number(words[words.size() - 2]), number(words.back())};
}

// With a link register, a call under way has its return address somewhere below its frame, or in
// a signal frame, unless the thread is in the function itself or in one that it jumped to.
bool LinkedFrameIsGone(const pmud_call_key& key, const pmud_call& call) {
  constexpr uint64_t kMaxFunctionBytes = 1 << 20;
  constexpr uint64_t kHandlerBytes = 64 << 10;
  const std::optional<Resting> thread = WhereThreadRests(call.hit);
  if (!thread) return false;
  const bool is_below = key.place - thread->sp <= PMUD_MAX_COPY_BYTES;
  const bool may_be_innermost = thread->pc - call.hit.pc < kMaxFunctionBytes ||
                                call.state.jumped != PMUD_JUMPED_NOWHERE ||
                                call.state.jump_target != 0;
  if (is_below && may_be_innermost) return false;
  return !MayHoldReturnAddress(call, is_below ? thread->sp : key.place - PMUD_MAX_COPY_BYTES,
                               key.place) &&
         (is_below || !MayHoldReturnAddress(call, thread->sp, thread->sp + kHandlerBytes)) &&
         WhereThreadRests(call.hit) == thread;
}

bool FrameIsGone(const pmud_call_key& key, const pmud_call& call) {
  if (key.kind == PMUD_FRAME_MARKER) return false;
  // A goroutine may be on any thread.
  if (PMUD_HAS_LINK != 0) return key.kind == PMUD_FRAME_NATIVE && LinkedFrameIsGone(key, call);
  const auto find_frame = [&]() -> std::optional<uint64_t> {
    if (key.kind == PMUD_FRAME_NATIVE) return key.place;
    const std::optional<uint64_t> end = ReadWord(call.hit, key.owner + PMUD_GO_STACK_END);
    return end ? std::optional<uint64_t>(*end - key.place) : end;
  };
  const std::optional<uint64_t> frame = find_frame();
  const std::optional<uint64_t> word = frame ? ReadWord(call.hit, *frame) : frame;
  // Go may have moved the stack in between.
  return word && pmud_frame_is_gone(&call.state, *word) != 0 && find_frame() == frame;
}

}  // namespace

std::vector<pmud_verdict> ReviewOpenCalls(Programs& programs, bool is_confined, bool is_last) {
  const uint64_t now_ns = NowNs();
  std::map<uint32_t, bool> exited;
  std::vector<std::pair<uint64_t, pmud_verdict>> by_time;
  programs.SiftCalls([&](const pmud_call_key& key, const pmud_call& call) {
    const auto [process, is_new] = exited.try_emplace(key.pid);
    if (is_new) {
      // A member's call in a process that is no longer theirs ended with its exec.
      const auto pid = static_cast<pid_t>(key.pid);
      process->second = HasExited(pid) || (is_confined && programs.RoleOf(pid) != PMUD_ROLE_TARGET);
    }
    if (call.state.serial == 0) return !process->second;

    const bool may_look =
        call.hit.time_ns + kSettledNs < now_ns || (is_last && call.state.return_address != 0);
    pmud_verdict verdict{key, call.state.serial, PMUD_ENDED_PENDING};
    if (call.state.fate != 0 || (!process->second && may_look && FrameIsGone(key, call))) {
      verdict.ended = pmud_unseen_end(&call.state);
    } else if (process->second) {
      verdict.ended = PMUD_ENDED_EXIT;
    }
    if (is_last || verdict.ended != PMUD_ENDED_PENDING)
      by_time.emplace_back(call.hit.time_ns, verdict);
    return true;
  });
  std::sort(by_time.begin(), by_time.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<pmud_verdict> verdicts;
  verdicts.reserve(by_time.size());
  for (const auto& entry : by_time) verdicts.push_back(entry.second);
  return verdicts;
}

}  // namespace pmud
