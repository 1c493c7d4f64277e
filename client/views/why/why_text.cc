#include "client/views/why/why_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <map>
#include <vector>

#include "client/views/parts/text_parts.h"
#include "client/views/why/headline.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxShownWaits = 3;
constexpr size_t kMaxShownPlaces = 5;
constexpr size_t kMaxNamesInLine = 6;
// A wait is shown only if it took at least one part in so many of the time.
constexpr uint64_t kSmallestShare = 100;

std::string Chain(const std::vector<std::string>& names) {
  const size_t count = std::min(names.size(), kMaxNamesInLine);
  return Printable(fmt::format("{}{}", fmt::join(std::span(names).first(count), " < "),
                               count < names.size() ? " < ..." : ""));
}

class WhyPrinter {
 public:
  WhyPrinter(const WhySubject& subject, std::string_view indent, const Output& output)
      : subject_(subject), indent_(indent), output_(output) {}

  std::string Print(const Why& why) {
    AddLine("", output_.Styled(Style::kStrong, Printable(Headline(why, subject_))));
    if (why.running_ns < why.total_ns()) AddParts(why);
    AddWaits(why);
    AddProfile(why);
    return std::move(text_);
  }

 private:
  void AddLine(std::string_view more_indent, std::string_view line) {
    text_ += fmt::format("{}{}{}\n", indent_, more_indent, line);
  }

  void AddStack(const ShownStack& stack) {
    if (!stack.frames.empty()) text_ += StackText(stack, fmt::format("{}    ", indent_), output_);
  }

  // Leaves out the callers of the outermost frame of the probed function.
  ShownStack WithinCall(const Stack* whole) const {
    ShownStack stack = subject_.stacks.Shown(whole);
    size_t count = stack.frames.size();
    while (count > 0 && stack.frames[count - 1].location.function != subject_.function) --count;
    if (count == 0) return stack;
    while (stack.frames.size() > count) stack.frames.pop_back();
    stack.end = pb::STACK_END_COMPLETE;
    return stack;
  }

  void AddParts(const Why& why) {
    std::string line = fmt::format("running {}, runnable {}", FormatDuration(why.running_ns),
                                   FormatDuration(why.runnable_ns));
    for (int kind = 0; kind < pb::Wait::Kind_ARRAYSIZE; ++kind) {
      if (why.blocked_ns[kind] == 0) continue;
      line += fmt::format(", {} {}", WaitKindName(static_cast<pb::Wait::Kind>(kind)),
                          FormatDuration(why.blocked_ns[kind]));
    }
    if (why.unknown_calls > 0) {
      line += fmt::format(", unknown {} in {}", FormatDuration(why.unknown_ns),
                          Counted(why.unknown_calls, "call"));
    }
    AddLine("", line);
  }

  void AddWaker(const Wait& wait) {
    switch (wait.waker) {
      case pb::Wait::WAKER_THREAD: {
        const Thread& waker = *wait.waker_thread;
        const std::string ids = waker.pid == 0 ? "" : fmt::format(" {}/{}", waker.pid, waker.tid);
        AddLine("  ", fmt::format("woken by {}{}", Printable(waker.comm), ids));
        AddStack(subject_.stacks.Shown(wait.waker_stack));
        return;
      }
      case pb::Wait::WAKER_INTERRUPT:
        return AddLine("  ", "woken by a timer or a device");
      case pb::Wait::WAKER_HIDDEN:
        return AddLine("  ", "woken by another user's process");
      case pb::Wait::WAKER_NONE_YET:
        return AddLine("  ", "nothing had woken it");
      default:
        return AddLine("  ", "its waker is unknown");
    }
  }

  void AddWait(const Wait& wait) {
    std::string line =
        fmt::format("{} {}", FormatDuration(wait.duration_ns), WaitingPhrase(wait.kind));
    if (!wait.syscall.empty()) line += ", in " + Printable(wait.syscall);
    if (wait.count > 1) line += fmt::format(", {} times", WithCommas(wait.count));
    AddLine("", line);
    // Every wait ends in the scheduler.
    std::vector<std::string> kernel;
    for (const std::string_view function : wait.kernel_stack) {
      if (function != "__schedule" && function != "schedule") kernel.emplace_back(function);
    }
    if (!kernel.empty()) AddLine("    ", output_.Styled(Style::kFaint, "kernel: " + Chain(kernel)));
    AddStack(WithinCall(wait.stack));
    AddWaker(wait);
  }

  void AddWaits(const Why& why) {
    size_t shown = 0;
    uint64_t other_waits = why.omitted_waits;
    uint64_t other_ns = TotalOf(why.blocked_ns);
    for (const Wait& wait : why.waits) {
      if (shown == kMaxShownWaits || wait.duration_ns < why.total_ns() / kSmallestShare) {
        other_waits += wait.count;
        continue;
      }
      AddWait(wait);
      ++shown;
      other_ns -= std::min(other_ns, wait.duration_ns);
    }
    if (shown > 0 && other_waits > 0) {
      AddLine("", fmt::format("{} in {}, which --format json lists", FormatDuration(other_ns),
                              Counted(other_waits, "other wait")));
    }
  }

  std::string PlaceText(const Activity& activity) const {
    std::vector<std::string> names;
    if (!activity.in_kernel.empty()) names.push_back(fmt::format("[{}]", activity.in_kernel));
    for (const ShownFrame& frame : WithinCall(activity.stack).frames)
      names.push_back(FunctionOrModule(frame));
    return names.empty() ? "?" : Chain(names);
  }

  void AddProfile(const Why& why) {
    if (why.profile.empty() || why.running_ns < why.total_ns() / kSmallestShare) return;
    uint64_t all_samples = why.omitted_samples;
    std::map<std::string, uint64_t> by_place;
    for (const Activity& activity : why.profile) {
      by_place[PlaceText(activity)] += activity.samples;
      all_samples += activity.samples;
    }
    std::multimap<uint64_t, std::string_view, std::greater<>> largest_first;
    for (const auto& [place, samples] : by_place) largest_first.emplace(samples, place);

    AddLine("", fmt::format("{} running, in {}", FormatDuration(why.running_ns),
                            Counted(all_samples, "sample")));
    size_t shown = 0;
    uint64_t other_samples = all_samples;
    for (const auto& [samples, place] : largest_first) {
      if (shown == kMaxShownPlaces) break;
      AddLine("  ", fmt::format("{:>6}  {}", Percentage(samples, all_samples), place));
      ++shown;
      other_samples -= samples;
    }
    if (other_samples > 0)
      AddLine("  ", fmt::format("{:>6}  elsewhere", Percentage(other_samples, all_samples)));
  }

  const WhySubject& subject_;
  const std::string_view indent_;
  const Output& output_;
  std::string text_;
};

}  // namespace

std::string WhyText(const Why& why, const WhySubject& subject, std::string_view indent,
                    const Output& output) {
  return WhyPrinter(subject, indent, output).Print(why);
}

}  // namespace pmud
