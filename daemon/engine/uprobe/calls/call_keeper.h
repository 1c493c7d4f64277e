// Makes sure that each call which the kernel has seen begin is reported, or counted as lost.
//
// When an exception or longjmp leaves a function, its ret never runs, so no probe fires. The kernel
// notices if another call reuses the frame. For the rest, this class reviews the open calls twice a
// second, and has the kernel report those whose frame or process is gone. That takes two steps in
// two tasks: a review reaches verdicts, and Drain carries them out when the ring has room.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <queue>
#include <set>
#include <vector>

#include "abi/bpf/calls.h"
#include "daemon/async/workers.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/uprobe/placement/placement.h"
#include "daemon/engine/uprobe/ring/ring_reader.h"

namespace pmud {

class CallKeeper final : private EventSink {
 public:
  CallKeeper(const Instrumentation& plan, const BpfThreadMonitor& threads, Programs& programs,
             const Placement& placement, Workers& workers, EngineHost& host)
      : plan_(plan),
        threads_(threads),
        programs_(programs),
        placement_(placement),
        workers_(workers),
        host_(host) {}

  Task<> ReviewIfDue();
  // For the end of the trace. Every call gets a verdict, even one that is really under way.
  Task<> ReviewForTheLastTime();

  // As Engine::Drain. It returns true only once no verdict is waiting either.
  bool Drain(RingReader& ring, EventSink& sink);

  // Divides the kernel's count of lost hits by cause, and adds the calls that were lost here.
  void AddLosses(uint64_t lost_in_kernel, Totals& totals) const;

 private:
  Task<> Review(bool is_last);
  void CarryOutVerdicts();

  Next OnHit(const Hit& hit) override;
  Next OnStackDefinition(const HitHeader& header, const HitStack& stack) override;
  void OnPythonPiece(const pmud_python_piece& piece) override { sink_->OnPythonPiece(piece); }
  void NoteDuration(uint64_t duration_ns);

  const Instrumentation& plan_;
  const BpfThreadMonitor& threads_;
  Programs& programs_;
  const Placement& placement_;
  Workers& workers_;
  EngineHost& host_;
  EventSink* sink_ = nullptr;  // only during Drain

  std::deque<pmud_verdict> verdicts_;
  uint64_t next_review_ns_ = 0;
  // The durations of the slowest calls so far, with the quickest of them on top.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> slowest_ns_;

  // The calls that look unwound, but may have returned while their probes were out.
  uint64_t doubtful_calls_ = 0;
  // The serial numbers of the calls that the kernel failed to report at the end.
  std::set<uint64_t> unreported_calls_;
};

}  // namespace pmud
