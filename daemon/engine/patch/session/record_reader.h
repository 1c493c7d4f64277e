// Turns the records that the patcher has collected into the events of a session.
#pragma once

#include "daemon/engine/events.h"
#include "daemon/engine/patch/agent/record_queue.h"
#include "daemon/engine/patch/agent/tsc_clock.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

class RecordReader {
 public:
  RecordReader(const Instrumentation& plan, RecordQueue& queue, TscClock clock)
      : plan_(plan), queue_(queue), clock_(std::move(clock)) {
    hit_.values = &values_;
    if (plan.settings.returns) hit_.call_end = &end_;
  }
  RecordReader(const RecordReader&) = delete;

  // As Engine::Drain.
  bool Drain(EventSink& sink);

 private:
  EventSink::Next Deliver(const pmud_agent_record& record, EventSink& sink);
  void KeepResult(const pmud_agent_record& record, const pmud_program& program);

  const Instrumentation& plan_;
  RecordQueue& queue_;
  TscClock clock_;

  RecordBatch batch_;
  size_t next_record_ = 0;
  // These are reused for every record.
  Hit hit_;
  CallEnd end_;
  pmud_values values_{};
};

}  // namespace pmud
