// A stack as the user asked to see it: with inlined calls as frames of their own, or without them,
// and no longer than --max-stack.
#pragma once

#include <string_view>
#include <vector>

#include "trace/model.h"

namespace pmud {

struct ShownFrame {
  const Frame& frame;
  const Location& location;
  bool is_inlined;
};

struct ShownStack {
  std::vector<ShownFrame> frames;  // innermost first
  pb::StackEnd end = pb::STACK_END_UNKNOWN;

  bool is_complete() const { return end == pb::STACK_END_COMPLETE; }
};

ShownStack ShowStack(const Stack& stack, uint32_t max_frames, bool no_inline);

// Why a stack was cut, as a word for scripts and as advice for people.
struct CutReason {
  std::string_view word;
  std::string_view advice;
};
CutReason ReasonFor(pb::StackEnd end);

// The function, or else in brackets the file's name and, if it is known, where the function begins.
std::string FunctionOrModule(const ShownFrame& frame);

}  // namespace pmud
