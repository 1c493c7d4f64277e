// The part of TraceEncoder that writes where a call's time went.
#include "trace/encoder.h"
#include "trace/why_to_encode.h"

namespace pmud {

uint32_t TraceEncoder::StackId(const StackToEncode& stack) {
  if (stack.frames.empty()) return 0;
  const StackView view{stack.frames, stack.end};
  const auto known = stacks_.find(view);
  return known != stacks_.end() ? known->second : DefineStack(view);
}

void TraceEncoder::EncodeWait(const WaitToEncode& wait, pb::Wait& out) {
  const WaitCause& cause = wait.cause;
  out.set_kind(cause.kind);
  out.set_duration_ns(wait.duration_ns);
  out.set_count(wait.count);
  out.set_syscall(StringId(cause.syscall));
  out.set_stack(StackId(cause.stack));
  if (cause.kernel_stack != nullptr) {
    for (const std::string_view function : *cause.kernel_stack)
      out.add_kernel_stack(StringId(function));
  }
  out.set_waker(cause.waker);
  if (cause.waker == pb::Wait::WAKER_THREAD)
    out.set_waker_thread(ThreadId(cause.waker_pid, cause.waker_tid, cause.waker_comm));
  out.set_waker_stack(StackId(cause.waker_stack));
  for (const WaitSpan& span : wait.spans) {
    out.add_spans_ns(span.start_ns);
    out.add_spans_ns(span.duration_ns);
  }
}

void TraceEncoder::AddWhy(const WhyToEncode& why) {
  pb::Why out;
  out.set_index(samples_);
  out.set_state(why.state);
  out.set_runnable_ns(why.runnable_ns);
  std::span<const uint64_t> blocked_ns = why.blocked_ns;
  while (!blocked_ns.empty() && blocked_ns.back() == 0)
    blocked_ns = blocked_ns.first(blocked_ns.size() - 1);
  out.mutable_blocked_ns()->Add(blocked_ns.begin(), blocked_ns.end());
  for (const WaitToEncode& wait : why.waits) EncodeWait(wait, *out.add_waits());
  for (const ActivityToEncode& activity : why.profile) {
    pb::Activity& encoded = *out.add_profile();
    encoded.set_samples(activity.samples);
    encoded.set_stack(StackId(activity.place.stack));
    encoded.set_in_kernel(StringId(activity.place.in_kernel));
  }
  out.set_omitted_waits(why.omitted_waits);
  out.set_omitted_samples(why.omitted_samples);
  // Like captured values, these can be large, and so must end a packet early.
  blob_bytes_ += out.ByteSizeLong();
  columns_.AddWhy(out);
}

}  // namespace pmud
