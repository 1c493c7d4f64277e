#include "client/views/why/lasting_copies.h"

namespace pmud {

std::string_view LastingCopies::Of(std::string_view text) {
  const auto known = texts_.find(text);
  return known != texts_.end() ? *known : *texts_.emplace(text).first;
}

const Frame* LastingCopies::Of(const Frame& frame) {
  const FrameKey key{Of(frame.module),
                     Of(frame.build_id),
                     frame.address,
                     Of(frame.locations.front().function),
                     Of(frame.locations.front().file),
                     frame.locations.front().line};
  const auto [known, is_new] = frames_.try_emplace(key, frame);
  Frame& copy = known->second;
  if (!is_new) return &copy;
  copy.module = Of(frame.module);
  copy.build_id = Of(frame.build_id);
  for (Location& location : copy.locations)
    location = {Of(location.function), Of(location.file), location.line};
  return &copy;
}

const Stack* LastingCopies::Of(const Stack* stack) {
  if (stack == nullptr) return nullptr;
  return stacks_by_id_.Get(stack->id, [&] {
    Stack copy{.end = stack->end};
    for (const Frame* frame : stack->frames) copy.frames.push_back(Of(*frame));
    return &stacks_.try_emplace({copy.frames, copy.end}, copy).first->second;
  });
}

const Thread* LastingCopies::Of(const Thread* thread) {
  if (thread == nullptr) return nullptr;
  return threads_by_id_.Get(thread->id, [&] {
    const Thread copy{0, thread->pid, thread->tid, thread->comm, Of(thread->host)};
    return &threads_.try_emplace({copy.host, copy.pid, copy.tid, copy.comm}, copy).first->second;
  });
}

void LastingCopies::ForgetIds() {
  stacks_by_id_.Clear();
  threads_by_id_.Clear();
}

}  // namespace pmud
