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

// The frames that --no-inline and --native leave out.
struct HiddenFrames {
  bool inlined = false;
  bool interpreted = false;

  bool Includes(const Frame& frame) const {
    return interpreted && frame.language != pb::LANGUAGE_NATIVE;
  }
};

ShownStack ShowStack(const Stack& stack, uint32_t max_frames, HiddenFrames hidden);

// A Python frame belongs to no file of code. Views that need a module for it give it this one.
inline constexpr std::string_view kPythonModule = "[python]";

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
