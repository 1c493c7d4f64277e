#include "client/views/parts/shown_stack.h"

#include <fmt/core.h>

#include "common/text.h"

namespace pmud {

ShownStack ShowStack(const Stack& stack, uint32_t max_frames, HiddenFrames hidden) {
  ShownStack shown{.end = stack.end};
  for (const Frame* frame : stack.frames) {
    if (hidden.Includes(*frame)) continue;
    // The last location is the real function, and those before it were inlined.
    const size_t last = frame->locations.size() - 1;
    const size_t first = hidden.inlined ? last : 0;
    for (size_t i = first; i <= last; ++i) {
      if (shown.frames.size() == max_frames) {
        shown.end = pb::STACK_END_MAX_STACK;
        return shown;
      }
      shown.frames.push_back(
          {.frame = *frame, .location = frame->locations[i], .is_inlined = i != last});
    }
  }
  return shown;
}

CutReason ReasonFor(pb::StackEnd end) {
  switch (end) {
    case pb::STACK_END_MAX_STACK:
      return {"max-stack", "there are more frames; raise --max-stack"};
    case pb::STACK_END_NO_RULE:
      return {"no-unwind-info", "this code has no unwind information"};
    case pb::STACK_END_NOT_COPIED:
      return {"not-copied",
              "the rest of the stack was out of reach, or found no room; try a larger --buffer"};
    case pb::STACK_END_BAD_ADDRESS:
      return {"bad-address", "the next return address is in no known code"};
    case pb::STACK_END_TOO_MANY_FRAMES:
      return {"too-many-frames", "the trace has seen too many distinct frames"};
    case pb::STACK_END_NOT_TAKEN:
      return {"not-taken", "it was to be taken at the return, and there was none"};
    default:
      return {"unknown", "for an unknown reason"};
  }
}

std::string FunctionOrModule(const ShownFrame& frame) {
  if (!frame.location.function.empty()) return std::string(frame.location.function);
  if (frame.frame.is_python()) return std::string(kPythonModule);
  const std::string_view module = BaseName(frame.frame.module);
  if (frame.frame.knows_start)
    return fmt::format("[{}+{:#x}]", module, frame.frame.address - frame.frame.offset);
  if (module.starts_with('[')) return std::string(module);  // Such as "[vdso]".
  return fmt::format("[{}]", module.empty() ? "unknown" : module);
}

}  // namespace pmud
