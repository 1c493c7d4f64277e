// Draws the waits of calls on a timeline: a slice for each, and an arrow from its waker.
#pragma once

#include <map>

#include "client/views/events/trace_events.h"
#include "client/views/why/why_subject.h"

namespace pmud {

class WaitSlices {
 public:
  explicit WaitSlices(TraceEvents& events) : events_(events) {}

  // The sample must have a Why.
  void Add(const Sample& sample, const WhyStacks& stacks);

 private:
  // A wait belongs to every call around it, but is drawn once. Returns whether it is new.
  bool NoteSpan(const TraceEvents::Track& track, uint64_t start_ns, uint64_t end_ns);

  TraceEvents& events_;
  // For each track, the ends of the latest waits by their starts.
  std::map<const TraceEvents::Track*, std::map<uint64_t, uint64_t>> drawn_;
};

}  // namespace pmud
