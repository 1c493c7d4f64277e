#include "daemon/engine/patch/session/record_reader.h"

#include "abi/op_arithmetic.h"

namespace pmud {

bool RecordReader::Drain(EventSink& sink) {
  clock_.Adjust();
  while (true) {
    while (next_record_ < batch_.records.size()) {
      const pmud_agent_record& record = batch_.records[next_record_];
      ++next_record_;
      if (Deliver(record, sink) == EventSink::Next::kPause) return false;
    }
    std::optional<RecordBatch> next = patcher_.TakeBatch();
    if (!next) return true;
    batch_ = *std::move(next);
    next_record_ = 0;
  }
}

EventSink::Next RecordReader::Deliver(const pmud_agent_record& record, EventSink& sink) {
  const pmud_site& site = plan_.sites[record.probe].action;
  // The session expects the address of the site, and the hook is at the place that was named.
  Hit hit{.header = {.time_ns = clock_.ToNs(record.start),
                     .pc = record.pc + site.moved_by,
                     .probe = record.probe,
                     .pid = static_cast<uint32_t>(batch_.thread.pid),
                     .tid = record.tid,
                     .cpu = record.cpu,
                     .comm = batch_.thread.comm},
          .values = &values_};
  if (!plan_.settings.returns) return sink.OnHit(hit);

  // Both ends go through the clock, so that an inner call never seems to outlast its caller.
  const uint64_t end_ns = std::max(clock_.ToNs(record.end), hit.header.time_ns);
  const CallEnd end{.how = static_cast<pmud_ended>(record.ended),
                    .duration_ns = end_ns - hit.header.time_ns,
                    .hooks = std::max(record.hooks, 1U)};
  hit.call_end = &end;
  if (site.program.retval_register_plus_one != 0) KeepResult(record, site.program);
  return sink.OnHit(hit);
}

void RecordReader::KeepResult(const pmud_agent_record& record, const pmud_program& program) {
  const size_t index = program.retval_register_plus_one - 1;
  if (record.ended == PMUD_ENDED_RETURN) {
    values_.unknown = 0;
    values_.slots[index] =
        pmud_cut_to_width(record.result, program.retval_spare_bits, program.retval_is_signed);
  } else {
    values_.unknown = uint64_t{1} << index;
    values_.slots[index] = PMUD_VALUE_NO_RETURN;
  }
}

}  // namespace pmud
