#include "daemon/capture/open_calls.h"

#include <sys/uio.h>

#include <algorithm>
#include <map>

#include "common/clock.h"
#include "common/process.h"

namespace pmud {
namespace {

// Most younger calls are about to return, and under a uretprobe their frame changes as they do.
constexpr uint64_t kSettledNs = 100 * kNsPerMs;

// 0 if nothing is mapped there, and nothing if the thread's memory is out of reach.
std::optional<uint64_t> ReadWord(const pmud_hit& hit, uint64_t address) {
  uint64_t word = 0;
  const iovec to{&word, sizeof word};
  const iovec from{reinterpret_cast<void*>(address), sizeof word};
  for (const uint32_t id : {hit.pid, hit.tid}) {
    if (process_vm_readv(static_cast<pid_t>(id), &to, 1, &from, 1, 0) >= 0 || errno == EFAULT)
      return word;
  }
  return std::nullopt;
}

bool FrameIsGone(const pmud_call_key& key, const pmud_call& call) {
  if (key.kind == PMUD_FRAME_MARKER) return false;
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

std::vector<pmud_verdict> ReviewOpenCalls(Programs& programs, bool is_last) {
  const uint64_t now_ns = NowNs();
  std::map<uint32_t, bool> exited;
  std::vector<std::pair<uint64_t, pmud_verdict>> by_time;
  programs.SiftCalls([&](const pmud_call_key& key, const pmud_call& call) {
    const auto [process, is_new] = exited.try_emplace(key.pid);
    if (is_new) process->second = HasExited(static_cast<pid_t>(key.pid));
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
