// Turns the records that the patcher has collected into the events of a session.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_set.hpp>

#include "daemon/engine/events.h"
#include "daemon/engine/gate.h"
#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/record_queue.h"
#include "daemon/engine/patch/agent/tsc_clock.h"
#include "daemon/engine/value_chunks.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

class RecordReader final : private EventSink {
 public:
  // `gate` is null if the agents have none. The references must outlive the reader.
  RecordReader(const Instrumentation& plan, const AgentLayout& layout, RecordQueue& queue,
               Gate* gate, TscClock clock);
  RecordReader(const RecordReader&) = delete;

  // As Engine::Drain.
  bool Drain(EventSink& sink);

 private:
  size_t DeliverPlainHits();
  Next Deliver(const pmud_agent_header& record);
  Next DeliverHit(const pmud_agent_hit& record);
  Next DeliverWithDetails(const pmud_agent_hit& record);
  uint64_t DurationOf(const pmud_agent_hit& call, uint64_t start_ns);
  void SetResult(const pmud_agent_hit& record);
  Next DefineStack(const pmud_agent_stack& record);
  void AddValueChunk(const pmud_agent_value_chunk& record);

  // These two return false if the sink has asked for a pause.
  bool DeliverCopiesEarly();
  bool DeliverAwaitedCopy();
  // The gate gives its copied stacks to these.
  Next OnHit(const Hit& /*hit*/) override { return Next::kKeepReading; }
  Next OnStackDefinition(const HitHeader& header, const HitStack& stack) override;

  uint64_t OwnNumber(uint32_t pid, uint64_t number) const;
  uint64_t OwnStackId(uint32_t pid, uint64_t id) const;

  const Instrumentation& plan_;
  const AgentLayout& layout_;
  RecordQueue& queue_;
  Gate* const gate_;
  TscClock clock_;
  const uint64_t secret_;
  EventSink* sink_ = nullptr;  // only during Drain

  // The records that have yet to be delivered are taken off its front.
  RecordBatch batch_;
  ValueChunks value_chunks_;
  // A stack that the kernel has copied comes by the gate's ring, but must be defined before the
  // records that follow its PMUD_AGENT_COPIED_STACK. That ring may have other threads' stacks
  // first.
  std::optional<uint64_t> awaited_copy_;
  uint64_t awaited_python_id_ = 0;
  boost::unordered_flat_set<uint64_t> early_copies_;

  // These are reused for every record.
  Hit hit_;
  CallEnd end_;
  pmud_values values_{};
  // So many fit in the processor's first cache.
  std::array<PlainSample, 256> plain_hits_;
};

}  // namespace pmud
