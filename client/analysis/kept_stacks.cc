#include "client/analysis/kept_stacks.h"

namespace pmud {

void KeptStacks::KeepOnly(uint32_t max_frames, HiddenFrames hidden) {
  max_frames_ = max_frames;
  hidden_ = hidden;
}

void KeptStacks::ForgetIds() {
  numbers_by_id_.Clear();
  frame_numbers_by_pointer_.clear();
}

std::string_view KeptStacks::KeepText(std::string_view text) {
  const auto known = texts_.find(text);
  return known != texts_.end() ? *known : *texts_.emplace(text).first;
}

uint32_t KeptStacks::KeepFrame(const Frame& frame) {
  const auto seen = frame_numbers_by_pointer_.find(&frame);
  if (seen != frame_numbers_by_pointer_.end()) return seen->second;

  Frame copy = frame;
  copy.module = KeepText(frame.module);
  copy.build_id = KeepText(frame.build_id);
  for (Location& location : copy.locations) {
    location.function = KeepText(location.function);
    location.file = KeepText(location.file);
  }
  const Location& innermost = copy.locations.front();
  const FrameKey key{
      copy.module.data(),    copy.build_id.data(), copy.address, innermost.function.data(),
      innermost.file.data(), innermost.line,       copy.language};
  const auto [known, is_new] = frame_numbers_.try_emplace(key, frames_.size());
  if (is_new) frames_.push_back(std::move(copy));
  frame_numbers_by_pointer_[&frame] = known->second;
  return known->second;
}

StackNumber KeptStacks::Keep(const Stack& stack) {
  StackKey key;
  key.reserve(std::min<size_t>(stack.frames.size(), max_frames_) + 1);
  key.push_back(stack.end);
  size_t shown_frames = 0;
  for (const Frame* frame : stack.frames) {
    if (hidden_.Includes(*frame)) continue;
    if (shown_frames >= max_frames_) {
      key.front() = pb::STACK_END_MAX_STACK;
      break;
    }
    key.push_back(KeepFrame(*frame));
    shown_frames += hidden_.inlined ? 1 : frame->locations.size();
  }
  const auto [known, is_new] = numbers_.try_emplace(std::move(key), keys_.size());
  if (is_new) keys_.push_back(&known->first);
  return known->second;
}

Stack KeptStacks::Get(StackNumber number) const {
  const StackKey& key = *keys_[number];
  Stack stack{.end = static_cast<pb::StackEnd>(key.front())};
  for (const uint32_t frame : std::span(key).subspan(1)) stack.frames.push_back(&frames_[frame]);
  return stack;
}

}  // namespace pmud
