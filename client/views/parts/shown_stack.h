// A stack as the user asked to see it.
//
// A trace holds machine frames, each with the calls that were inlined into it. On the screen each
// inlined call is a frame of its own, unless --no-inline is given, and --max-stack counts those.
#pragma once

#include <string>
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
  std::vector<ShownFrame> frames;  // The innermost comes first.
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

// Returns the function's name. If that is unknown, it returns "[libc.so.6+0x1a0]" where the
// function's start is known, and otherwise "[libc.so.6]".
std::string FunctionOrModule(const ShownFrame& frame);

}  // namespace pmud
