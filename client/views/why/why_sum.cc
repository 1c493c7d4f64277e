#include "client/views/why/why_sum.h"

#include <algorithm>
#include <functional>

namespace pmud {
namespace {

// A row lists this many distinct waits, and as many distinct sampled stacks.
constexpr size_t kMaxPartsPerRow = 100'000;

}  // namespace

void WhySum::Add(const Sample& sample, LastingCopies& copies) {
  const Why& why = *sample.why;
  calls_ += sample.count;
  if (!why.is_known()) {
    last_unknown_state_ = why.state;
    sum_.unknown_calls += sample.count;
    sum_.unknown_ns += LastedNs(sample.call).value_or(0);
    return;
  }
  sum_.running_ns += why.running_ns;
  sum_.runnable_ns += why.runnable_ns;
  for (size_t kind = 0; kind < why.blocked_ns.size(); ++kind)
    sum_.blocked_ns[kind] += why.blocked_ns[kind];
  sum_.omitted_waits += why.omitted_waits;
  sum_.omitted_samples += why.omitted_samples;
  for (const Wait& wait : why.waits) AddWait(wait, copies);
  for (const Activity& activity : why.profile) AddActivity(activity, copies);
  if (why.waits.empty()) return;
  const bool is_other_process = pid_ && *pid_ != sample.thread->pid;
  pid_ = is_other_process ? 0 : sample.thread->pid;
}

void WhySum::AddWait(const Wait& wait, LastingCopies& copies) {
  Wait copy{.kind = wait.kind,
            .syscall = wait.syscall,
            .stack = copies.Of(wait.stack),
            .kernel_stack = wait.kernel_stack,
            .waker = wait.waker,
            .waker_thread = copies.Of(wait.waker_thread),
            .waker_stack = copies.Of(wait.waker_stack)};
  const auto key = [&copy] {
    return WaitKey{copy.kind,  copy.syscall,      copy.stack,      copy.kernel_stack,
                   copy.waker, copy.waker_thread, copy.waker_stack};
  };
  auto known = wait_indexes_.find(key());
  if (known == wait_indexes_.end()) {
    if (sum_.waits.size() == kMaxPartsPerRow) {
      sum_.omitted_waits += wait.count;
      return;
    }
    copy.syscall = copies.Of(copy.syscall);
    for (std::string_view& function : copy.kernel_stack) function = copies.Of(function);
    known = wait_indexes_.emplace(key(), sum_.waits.size()).first;
    sum_.waits.push_back(copy);
  }
  Wait& total = sum_.waits[known->second];
  total.duration_ns += wait.duration_ns;
  total.count += wait.count;
}

void WhySum::AddActivity(const Activity& activity, LastingCopies& copies) {
  const std::pair key(copies.Of(activity.stack), copies.Of(activity.in_kernel));
  if (sum_.profile.size() == kMaxPartsPerRow && !activity_indexes_.contains(key)) {
    sum_.omitted_samples += activity.samples;
    return;
  }
  const auto [known, is_new] = activity_indexes_.try_emplace(key, sum_.profile.size());
  if (is_new) sum_.profile.push_back({.stack = key.first, .in_kernel = key.second});
  sum_.profile[known->second].samples += activity.samples;
}

Why WhySum::Total() const {
  Why total = sum_;
  if (calls_ > 0 && sum_.unknown_calls == calls_) total.state = last_unknown_state_;
  std::ranges::stable_sort(total.waits, std::greater(), &Wait::duration_ns);
  std::ranges::stable_sort(total.profile, std::greater(), &Activity::samples);
  return total;
}

}  // namespace pmud
