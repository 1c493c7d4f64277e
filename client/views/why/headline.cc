#include "client/views/why/headline.h"

#include <fmt/format.h>

#include <array>
#include <initializer_list>
#include <map>

#include "common/text.h"

namespace pmud {
namespace {

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

// Nearly every wait is inside the C library, which says nothing about whose wait it is. In a static
// program only the names show which code that is.
bool IsRuntimeCode(const ShownFrame& shown) {
  const std::string_view module = BaseName(shown.frame.module);
  if (StartsWithAny(module, {"libc.so", "libc-", "libpthread", "libm.so", "libstdc++", "libc++",
                             "libgcc_s", "ld-", "[vdso]"}))
    return true;
  return shown.location.file.starts_with("/usr/include/") ||
         StartsWithAny(shown.location.function,
                       {"std::", "core::", "__", "_start", "pthread_", "futex_"});
}

// Returns the innermost function that is the program's own, or nothing if there is no stack.
std::string OwnFunctionOf(const ShownStack& stack) {
  if (stack.frames.empty()) return {};
  const auto own = std::ranges::find_if_not(stack.frames, IsRuntimeCode);
  return FunctionOrModule(own != stack.frames.end() ? *own : stack.frames.front());
}

std::string InFunction(const std::string& function) {
  return function.empty() ? "" : " in " + function;
}

// Returns text such as "47 of 48 ms".
std::string PartOfWhole(uint64_t part_ns, uint64_t whole_ns) {
  constexpr std::array kUnits{"ns", "us", "ms", "s"};
  size_t unit = 0;
  double scale = 1;
  for (; unit + 1 < kUnits.size() && static_cast<double>(whole_ns) >= 999.5 * scale; ++unit)
    scale *= 1000;
  const auto number = [scale](uint64_t ns) {
    const double value = static_cast<double>(ns) / scale;
    return value < 9.95 ? fmt::format("{:.2g}", value) : fmt::format("{:.0f}", value);
  };
  return fmt::format("{} of {} {}", number(part_ns), number(whole_ns), kUnits[unit]);
}

using Amounts = std::map<std::string, uint64_t>;

// `amounts` must not be empty.
const Amounts::value_type& Largest(const Amounts& amounts) {
  return *std::ranges::max_element(amounts, {}, &Amounts::value_type::second);
}

// Returns text such as `released by "checkpointer" in sync_all`, or nothing if that would not help.
std::string WakerPhrase(const Wait& wait, const WhySubject& subject) {
  const char* verb = wait.kind == pb::Wait::KIND_LOCK ? "released" : "woken";
  if (wait.waker == pb::Wait::WAKER_HIDDEN)
    return fmt::format("{} by another user's process", verb);
  if (wait.waker != pb::Wait::WAKER_THREAD) return {};
  const Thread& waker = *wait.waker_thread;
  const bool is_other_process = waker.pid != 0 && waker.pid != subject.pid;
  return fmt::format(R"({} by "{}"{}{})", verb, waker.comm,
                     is_other_process ? fmt::format(" (pid {})", waker.pid) : "",
                     InFunction(OwnFunctionOf(subject.stacks.Shown(wait.waker_stack))));
}

std::string WaitingLine(const Why& why, pb::Wait::Kind kind, const WhySubject& subject) {
  Amounts by_function;
  std::map<std::string, Amounts> wakers_by_function;
  for (const Wait& wait : why.waits) {
    if (wait.kind != kind) continue;
    const std::string function = OwnFunctionOf(subject.stacks.Shown(wait.stack));
    by_function[function] += wait.duration_ns;
    wakers_by_function[function][WakerPhrase(wait, subject)] += wait.duration_ns;
  }
  if (by_function.empty())
    return fmt::format("{} {}", PartOfWhole(why.blocked_ns[kind], why.total_ns()),
                       WaitingPhrase(kind));

  const auto& [function, waited_ns] = Largest(by_function);
  std::string line = fmt::format("{} {}{}", PartOfWhole(waited_ns, why.total_ns()),
                                 WaitingPhrase(kind), InFunction(function));
  const auto& [waker, woken_ns] = Largest(wakers_by_function[function]);
  if (waker.empty()) return line;
  if (woken_ns >= waited_ns - waited_ns / 10) return fmt::format("{}, {}", line, waker);
  return fmt::format("{}, {} {}", line, woken_ns > waited_ns / 2 ? "mostly" : "partly", waker);
}

// Returns text such as "memcpy from parse", or "page faults in fill".
std::string PlaceOf(const Activity& activity, const WhySubject& subject) {
  const ShownStack stack = subject.stacks.Shown(activity.stack);
  const std::string own = OwnFunctionOf(stack);
  if (!activity.in_kernel.empty()) return KernelPhrase(activity.in_kernel) + InFunction(own);
  if (stack.frames.empty()) return {};
  const std::string innermost = FunctionOrModule(stack.frames.front());
  return innermost == own ? own : fmt::format("{} from {}", innermost, own);
}

std::string RunningLine(const Why& why, const WhySubject& subject) {
  std::string line = PartOfWhole(why.running_ns, why.total_ns()) + " running";
  Amounts by_place;
  uint64_t all_samples = why.omitted_samples;
  for (const Activity& activity : why.profile) {
    by_place[PlaceOf(activity, subject)] += activity.samples;
    all_samples += activity.samples;
  }
  by_place.erase("");
  if (by_place.empty() || all_samples == 0) return line;
  const auto& [place, samples] = Largest(by_place);
  // A share of so few samples would claim more than they can show.
  constexpr uint64_t kEnoughSamples = 10;
  if (all_samples < kEnoughSamples)
    return fmt::format("{}, {} of {} in {}", line, samples, Counted(all_samples, "sample"), place);
  const double share = static_cast<double>(samples) / static_cast<double>(all_samples);
  return fmt::format("{}, {:.0f}% of it in {}", line, 100 * share, place);
}

std::string_view UnknownLine(pb::Why::State state) {
  switch (state) {
    case pb::Why::STATE_NOT_ONE_THREAD:
      return "why is unknown: a goroutine's or a fiber's waits are not its thread's";
    case pb::Why::STATE_TOO_LONG:
      return "why is unknown: it began too many waits ago, inside a longer call";
    default:
      return "why is unknown: events of the scheduler were lost";
  }
}

}  // namespace

std::string_view WaitingPhrase(pb::Wait::Kind kind) {
  constexpr std::array kPhrases{"blocked",
                                "waiting for a lock",
                                "waiting for the disk",
                                "waiting for a socket",
                                "waiting for a pipe",
                                "waiting for an event",
                                "sleeping",
                                "waiting for a page",
                                "waiting for a child"};
  static_assert(kPhrases.size() == pb::Wait::Kind_ARRAYSIZE);
  return kPhrases[kind];
}

std::string KernelPhrase(std::string_view in_kernel) {
  if (in_kernel == "page-fault") return "page faults";
  if (in_kernel == "uprobe") return "the probes' own traps";
  if (in_kernel == "interrupt") return "interrupts";
  if (in_kernel == "other") return "the kernel";
  return fmt::format("the system call {}", in_kernel);
}

std::string Headline(const Why& why, const WhySubject& subject) {
  if (!why.is_known()) return std::string(UnknownLine(why.state));
  const auto* longest = std::ranges::max_element(why.blocked_ns);
  if (*longest > std::max(why.running_ns, why.runnable_ns)) {
    const auto kind = static_cast<pb::Wait::Kind>(longest - why.blocked_ns.begin());
    return WaitingLine(why, kind, subject);
  }
  if (why.runnable_ns > why.running_ns)
    return PartOfWhole(why.runnable_ns, why.total_ns()) + " ready to run, but waiting for a CPU";
  return RunningLine(why, subject);
}

}  // namespace pmud
