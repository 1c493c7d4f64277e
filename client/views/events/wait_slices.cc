#include "client/views/events/wait_slices.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

constexpr size_t kMaxRememberedSpans = 100'000;

std::string StackArgs(const ShownStack& stack) {
  return stack.frames.empty() ? "" : JsonStackLine(stack);
}

std::string WaitArgs(const Wait& wait, const WhyStacks& stacks) {
  std::string args = R"(,"syscall":)" + JsonString(wait.syscall);
  args += StackArgs(stacks.Shown(wait.stack));
  args +=
      R"(,"kernel_stack":)" + JsonString(fmt::format("{}", fmt::join(wait.kernel_stack, " < ")));
  if (wait.waker_thread != nullptr) args += R"(,"waker":)" + JsonString(wait.waker_thread->comm);
  return args;
}

}  // namespace

bool WaitSlices::NoteSpan(const TraceEvents::Track& track, uint64_t start_ns, uint64_t end_ns) {
  std::map<uint64_t, uint64_t>& drawn = drawn_[&track];
  const auto later = drawn.lower_bound(end_ns);
  if (later != drawn.begin() && std::prev(later)->second > start_ns) return false;
  drawn[start_ns] = end_ns;
  if (drawn.size() > kMaxRememberedSpans) drawn.erase(drawn.begin());
  return true;
}

void WaitSlices::Add(const Sample& sample, const WhyStacks& stacks) {
  const TraceEvents::Track& track = events_.TrackOf(*sample.thread);
  for (const Wait& wait : sample.why->waits) {
    const std::string name = JsonString(fmt::format("wait: {}", WaitKindName(wait.kind)));
    const std::string args = WaitArgs(wait, stacks);
    const std::string waker_args = StackArgs(stacks.Shown(wait.waker_stack));
    for (const WaitSpan& span : wait.spans) {
      const uint64_t start_ns = sample.time_ns + span.start_ns;
      const uint64_t end_ns = start_ns + span.duration_ns;
      if (!NoteSpan(track, start_ns, end_ns)) continue;
      events_.InnerSlice(track, name, start_ns, span.duration_ns, args);
      if (wait.waker_thread == nullptr || wait.waker_thread->tid == 0) continue;
      // An arrow needs a slice at each end, so the waking gets the wait's last nanosecond.
      const TraceEvents::Track& waker = events_.TrackOf(*wait.waker_thread);
      events_.InnerSlice(waker, R"("wake")", end_ns - 1, 1, waker_args);
      events_.Arrow(waker, end_ns - 1, track, end_ns - 1, R"("wake")");
    }
  }
}

}  // namespace pmud
