#include "client/views/why/why_json.h"

#include <fmt/format.h>

#include "client/views/parts/json_parts.h"
#include "client/views/why/headline.h"

namespace pmud {
namespace {

constexpr size_t kMaxCachedStackBytes = size_t{32} << 20;

std::string_view UnknownWord(pb::Why::State state) {
  if (state == pb::Why::STATE_NOT_ONE_THREAD) return "not-one-thread";
  return state == pb::Why::STATE_TOO_LONG ? "too-long" : "lost";
}

std::string_view WakerWord(pb::Wait::Waker waker) {
  constexpr std::array kWords{"null", R"("thread")", R"("interrupt")", R"("thread")",
                              R"("nothing")"};
  static_assert(kWords.size() == pb::Wait::Waker_ARRAYSIZE);
  return kWords[waker];
}

std::string JsonKernelFrame(std::string_view function) {
  return fmt::format(R"({{"function":{},"module":"[kernel]"}})", JsonString(function));
}

std::string JsonTimes(const TimeByKind& times) {
  std::string members;
  for (int kind = 0; kind < pb::Wait::Kind_ARRAYSIZE; ++kind) {
    if (times[kind] == 0) continue;
    members += fmt::format(R"({}"{}":{})", members.empty() ? "" : ",",
                           WaitKindName(static_cast<pb::Wait::Kind>(kind)), times[kind]);
  }
  return '{' + members + '}';
}

// An id of 0 is one that the daemon could not see.
std::string JsonId(uint32_t id) { return id == 0 ? "null" : std::to_string(id); }

}  // namespace

void WhyJsonWriter::Forget() {
  stacks_.clear();
  stack_bytes_ = 0;
}

void WhyJsonWriter::AppendStack(const Stack* stack, const WhySubject& subject, std::string& out) {
  if (stack == nullptr) return;
  if (stack_bytes_ > kMaxCachedStackBytes) Forget();
  const auto [known, is_new] = stacks_.try_emplace(stack);
  if (is_new) {
    const ShownStack shown = subject.stacks.Shown(stack);
    if (!shown.frames.empty()) known->second = JsonStack(shown);
    stack_bytes_ += known->second.size();
  }
  out += known->second;
}

void WhyJsonWriter::AppendWaker(const Wait& wait, const WhySubject& subject, std::string& out) {
  out += fmt::format(R"(,"woken_by":{},"waker":)", WakerWord(wait.waker));
  if (wait.waker != pb::Wait::WAKER_THREAD) {
    out += wait.waker == pb::Wait::WAKER_HIDDEN ? R"({"hidden":true})" : "null";
    return;
  }
  const Thread& waker = *wait.waker_thread;
  out += fmt::format(R"({{"pid":{},"tid":{},"comm":{})", JsonId(waker.pid), JsonId(waker.tid),
                     JsonString(waker.comm));
  if (!waker.host.empty()) out += R"(,"host":)" + JsonString(waker.host);
  AppendStack(wait.waker_stack, subject, out);
  out += '}';
}

void WhyJsonWriter::AppendWait(const Wait& wait, const WhySubject& subject, std::string& out) {
  out +=
      fmt::format(R"({{"kind":"{}","duration_ns":{},"count":{},"syscall":{})",
                  WaitKindName(wait.kind), wait.duration_ns, wait.count, JsonString(wait.syscall));
  AppendStack(wait.stack, subject, out);
  if (!wait.kernel_stack.empty())
    out += R"(,"kernel_stack":)" + JsonArray(wait.kernel_stack, JsonKernelFrame);
  AppendWaker(wait, subject, out);
  out += '}';
}

void WhyJsonWriter::Append(std::string_view key, const Why* why, const WhySubject& subject,
                           std::string& out) {
  out += fmt::format(R"(,"{}":)", key);
  if (why == nullptr || !why->is_known()) {
    out += fmt::format(R"(null,"{}_missing":"{}")", key,
                       why == nullptr ? "no-duration" : UnknownWord(why->state));
    return;
  }
  out += fmt::format(R"({{"summary":{},"running_ns":{},"runnable_ns":{},"blocked_ns":{})",
                     JsonString(Headline(*why, subject)), why->running_ns, why->runnable_ns,
                     JsonTimes(why->blocked_ns));
  if (why->unknown_calls > 0)
    out +=
        fmt::format(R"(,"unknown_ns":{},"unknown_calls":{})", why->unknown_ns, why->unknown_calls);

  out += R"(,"waits":[)";
  for (const Wait& wait : why->waits) {
    if (&wait != why->waits.data()) out += ',';
    AppendWait(wait, subject, out);
  }
  out += R"(],"profile":[)";
  for (const Activity& activity : why->profile) {
    if (&activity != why->profile.data()) out += ',';
    out += fmt::format(R"({{"samples":{})", activity.samples);
    if (!activity.in_kernel.empty()) out += R"(,"in_kernel":)" + JsonString(activity.in_kernel);
    AppendStack(activity.stack, subject, out);
    out += '}';
  }
  out += ']';
  if (why->omitted_waits > 0) out += fmt::format(R"(,"omitted_waits":{})", why->omitted_waits);
  if (why->omitted_samples > 0)
    out += fmt::format(R"(,"omitted_samples":{})", why->omitted_samples);
  out += '}';
}

}  // namespace pmud
