// The part of TraceDecoder that reads where a call's time went.
#include <algorithm>

#include "trace/decoder.h"

namespace pmud {
namespace {

pb::Wait::Kind KnownKind(int kind) {
  return pb::Wait::Kind_IsValid(kind) ? static_cast<pb::Wait::Kind>(kind) : pb::Wait::KIND_OTHER;
}

// Takes up to `wanted_ns` from what is left, so that even a forged call's parts add up.
uint64_t TakeTime(uint64_t wanted_ns, uint64_t& left_ns) {
  const uint64_t taken_ns = std::min(wanted_ns, left_ns);
  left_ns -= taken_ns;
  return taken_ns;
}

}  // namespace

bool TraceDecoder::HasDefinedIds(const pb::Wait& wait) const {
  const auto is_string = [this](uint32_t id) { return id < tables_.strings.size(); };
  return is_string(wait.syscall()) && std::ranges::all_of(wait.kernel_stack(), is_string) &&
         std::max(wait.stack(), wait.waker_stack()) < tables_.stacks.size() &&
         wait.waker_thread() < tables_.threads.size();
}

Result<> TraceDecoder::CheckWhys(const pb::Samples& samples) const {
  const auto is_valid_wait = [this](const pb::Wait& wait) { return HasDefinedIds(wait); };
  const auto is_valid_activity = [this](const pb::Activity& activity) {
    return activity.stack() < tables_.stacks.size() &&
           activity.in_kernel() < tables_.strings.size();
  };
  int64_t last_index = -1;
  for (const pb::Why& why : samples.whys()) {
    if (why.index() <= last_index) return Fail("a packet's waits are out of order");
    last_index = why.index();
    if (static_cast<size_t>(why.waits_size()) > kMaxWaitsPerCall ||
        static_cast<size_t>(why.profile_size()) > kMaxActivitiesPerCall) {
      return Fail("a call is over this release's limit on waits or sampled stacks");
    }
    if (!std::ranges::all_of(why.waits(), is_valid_wait) ||
        !std::ranges::all_of(why.profile(), is_valid_activity)) {
      return Fail("a wait uses an id that was never defined");
    }
  }
  return Ok{};
}

const Stack* TraceDecoder::StackOrNull(uint32_t id) const {
  return id == 0 || tables_.stacks.is_lost[id] ? nullptr : &tables_.stacks.entries[id];
}

Wait TraceDecoder::ReadWait(const pb::Wait& encoded) const {
  Wait wait{.kind = KnownKind(encoded.kind()),
            .duration_ns = encoded.duration_ns(),
            .count = encoded.count(),
            .syscall = tables_.strings.entries[encoded.syscall()],
            .stack = StackOrNull(encoded.stack()),
            .waker = encoded.waker()};
  for (const uint32_t id : encoded.kernel_stack())
    wait.kernel_stack.emplace_back(tables_.strings.entries[id]);
  for (int i = 0; i + 1 < encoded.spans_ns_size(); i += 2)
    wait.spans.push_back({encoded.spans_ns(i), encoded.spans_ns(i + 1)});

  const bool lacks_thread =
      wait.waker == pb::Wait::WAKER_THREAD && tables_.threads.is_lost[encoded.waker_thread()];
  if (lacks_thread || !pb::Wait::Waker_IsValid(wait.waker)) wait.waker = pb::Wait::WAKER_UNKNOWN;
  if (wait.waker != pb::Wait::WAKER_THREAD) return wait;
  wait.waker_thread = &tables_.threads.entries[encoded.waker_thread()];
  wait.waker_stack = StackOrNull(encoded.waker_stack());
  return wait;
}

// At first all of the call's time counts as running, and the other parts are taken from that.
void TraceDecoder::ReadWhyParts(const pb::Why& encoded) {
  if (encoded.state() != pb::Why::STATE_KNOWN) {
    const bool is_valid = pb::Why::State_IsValid(encoded.state());
    why_ = {.state = is_valid ? encoded.state() : pb::Why::STATE_LOST};
    return;
  }
  why_.runnable_ns = TakeTime(encoded.runnable_ns(), why_.running_ns);
  for (int kind = 0; kind < encoded.blocked_ns_size(); ++kind)
    why_.blocked_ns[KnownKind(kind)] += TakeTime(encoded.blocked_ns(kind), why_.running_ns);
  for (const pb::Wait& wait : encoded.waits()) why_.waits.push_back(ReadWait(wait));
  for (const pb::Activity& activity : encoded.profile()) {
    why_.profile.push_back({activity.samples(), StackOrNull(activity.stack()),
                            tables_.strings.entries[activity.in_kernel()]});
  }
  why_.omitted_waits = encoded.omitted_waits();
  why_.omitted_samples = encoded.omitted_samples();
}

void TraceDecoder::ReadWhy(const pb::Samples& samples, int i) {
  const std::optional<uint64_t> lasted_ns = LastedNs(sample_.call);
  why_ = {.running_ns = lasted_ns.value_or(0)};
  sample_.why = lasted_ns ? &why_ : nullptr;
  if (cursor_.why == samples.whys_size()) return;
  const pb::Why& encoded = samples.whys(cursor_.why);
  if (encoded.index() != static_cast<uint32_t>(i)) return;
  ReadWhyParts(encoded);
  ++cursor_.why;
}

}  // namespace pmud
