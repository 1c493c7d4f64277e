#include "daemon/engine/patch/agent/tsc_clock.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/clock.h"
#include "common/os/fd.h"

namespace pmud {
namespace {

constexpr uint64_t kShortestLineNs = 2 * kNsPerMs;
constexpr uint64_t kLongestLineNs = kNsPerSecond;
constexpr size_t kMaxLines = 100'000;

struct BothClocks {
  uint64_t tsc = 0;
  uint64_t ns = 0;
};

// It takes the quickest of several tries, since any one may be interrupted.
BothClocks ReadBothClocks() {
  BothClocks best;
  uint64_t best_ticks = UINT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const uint64_t before = ReadTsc();
    const uint64_t ns = NowNs();
    const uint64_t ticks = ReadTsc() - before;
    if (ticks >= best_ticks) continue;
    best_ticks = ticks;
    best = {before + ticks / 2, ns};
  }
  return best;
}

uint64_t Rate(uint64_t ns, uint64_t ticks) {
  return (__uint128_t{ns} << TscClock::kFractionBits) / std::max<uint64_t>(ticks, 1);
}

uint64_t MeasureRate() {
  const BothClocks first = ReadBothClocks();
  std::this_thread::sleep_for(std::chrono::nanoseconds(kShortestLineNs));
  const BothClocks last = ReadBothClocks();
  return Rate(last.ns - first.ns, last.tsc - first.tsc);
}

}  // namespace

bool KernelTrustsClock(std::string_view name) {
  // The kernel takes a clock off this list when it finds fault with it.
  const Result<std::string> clocks =
      ReadFile("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return clocks.ok() && (' ' + *clocks).find(fmt::format(" {} ", name)) != std::string::npos;
}

TscClock::TscClock() {
  static const uint64_t first_rate = MeasureRate();
  const BothClocks now = ReadBothClocks();
  lines_.push_back({now.tsc, now.ns, first_rate});
  adjusted_ns_ = now.ns;
  due_ns_ = now.ns + kShortestLineNs;
}

void TscClock::Select(uint64_t tsc) {
  const auto next = std::ranges::upper_bound(lines_, tsc, {}, &Line::tsc);
  last_used_ = next == lines_.begin() ? *next : *std::prev(next);
  last_used_until_ = next == lines_.end() ? UINT64_MAX : next->tsc;
}

void TscClock::Adjust() {
  if (NowNs() < due_ns_) return;
  const BothClocks now = ReadBothClocks();
  const Line& last = lines_.back();
  const uint64_t rate = Rate(now.ns - adjusted_ns_, now.tsc - last.tsc);
  const uint64_t shown_ns = ToNs(now.tsc);

  // The new line is to meet the real clock after a second, but is never more than 0.1% off its
  // rate.
  constexpr int64_t kMaxCorrectionNs = kLongestLineNs / 1000;
  const int64_t behind_ns =
      std::clamp(static_cast<int64_t>(now.ns - shown_ns), -kMaxCorrectionNs, kMaxCorrectionNs);
  const uint64_t corrected = __uint128_t{rate} * (kLongestLineNs + behind_ns) / kLongestLineNs;

  due_ns_ = now.ns + std::min(2 * (now.ns - adjusted_ns_), kLongestLineNs);
  adjusted_ns_ = now.ns;
  lines_.push_back({now.tsc, shown_ns, corrected});
  last_used_until_ = 0;
  if (lines_.size() > kMaxLines) lines_.pop_front();
}

}  // namespace pmud
