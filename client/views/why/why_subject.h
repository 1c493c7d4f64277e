// What it takes, besides a Why itself, to show where the time of some calls went.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "client/views/parts/shown_stack.h"
#include "client/views/view_options.h"
#include "trace/why.h"

namespace pmud {

// Applies --max-stack and --no-inline to the stacks of waits and samples.
class WhyStacks {
 public:
  WhyStacks(const ViewOptions& options, const pb::Header& header)
      : max_frames_(std::min(header.why().max_stack(), options.max_stack.value_or(UINT32_MAX))),
        hidden_{options.no_inline || header.no_inline(), options.native} {}

  // The result has no frames if the stack is null.
  ShownStack Shown(const Stack* stack) const {
    return stack == nullptr ? ShownStack() : ShowStack(*stack, max_frames_, hidden_);
  }

 private:
  uint32_t max_frames_;
  HiddenFrames hidden_;
};

struct WhySubject {
  WhyStacks stacks;
  // The probed function. Text leaves out its callers, since they are no part of the call.
  std::string_view function;
  // The process that made the calls, or 0 if there may be several.
  uint32_t pid = 0;
};

inline WhySubject WhySubjectOf(const ViewOptions& options, const pb::Header& header, uint32_t probe,
                               uint32_t pid) {
  return {WhyStacks(options, header), header.probes(static_cast<int>(probe)).function(), pid};
}

inline WhySubject WhySubjectOf(const ViewOptions& options, const pb::Header& header,
                               const Sample& sample) {
  return WhySubjectOf(options, header, sample.probe, sample.thread->pid);
}

}  // namespace pmud
