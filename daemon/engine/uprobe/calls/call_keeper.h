// What a trace of whole calls needs done on the side: following tail calls to code that is seen for
// the first time, and finding the calls that will never return.
#pragma once

#include <deque>
#include <memory>

#include "daemon/session/sample_stream.h"
#include "daemon/state/services.h"

namespace pmud {

class CallKeeper {
 public:
  CallKeeper(ExitPlanner& exits, HitSource& source, SampleStream& stream, Services& services)
      : exits_(exits), source_(source), stream_(stream), services_(services) {}

  // Often, while the trace runs.
  Task<> Tend();
  // Once, after it has been muted.
  Task<> Close();

  // Makes hits of some of the calls that were found. Returns whether none is waiting.
  bool EndCalls();
  bool is_closed() const { return is_closed_; }

 private:
  Task<> Review(bool is_last);
  Task<Result<>> Follow(pmud_jump jump);

  ExitPlanner& exits_;
  HitSource& source_;
  SampleStream& stream_;
  Services& services_;
  std::deque<pmud_verdict> verdicts_;
  uint64_t next_review_ns_ = 0;
  int notices_ = 0;
  bool is_closed_ = false;
};

// What the probes add to a call, for these counters. The daemon measures it once, on itself.
Task<Result<pb::Returns>> CostOfProbes(const Instrumentation& capture, Services& services);

}  // namespace pmud
