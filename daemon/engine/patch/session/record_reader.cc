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
    std::optional<RecordBatch> next = queue_.Take();
    if (!next) return true;
    batch_ = *std::move(next);
    next_record_ = 0;
    hit_.header.pid = batch_.thread.pid;
    hit_.header.comm = batch_.thread.comm;
  }
}

EventSink::Next RecordReader::Deliver(const pmud_agent_record& record, EventSink& sink) {
  const pmud_site& site = plan_.sites[record.probe].action;
  HitHeader& header = hit_.header;
  header.time_ns = clock_.ToNs(record.start);
  // The session expects the address of the site, and the hook is at the place that was named.
  header.pc = record.pc + site.moved_by;
  header.probe = record.probe;
  header.tid = record.tid;
  header.cpu = record.cpu;
  if (!plan_.settings.returns) return sink.OnHit(hit_);

  // Both ends go through the clock, so that an inner call never seems to outlast its caller.
  end_.duration_ns = std::max(clock_.ToNs(record.end), header.time_ns) - header.time_ns;
  end_.how = static_cast<pmud_ended>(record.ended);
  end_.hooks = std::max(record.hooks, 1U);
  if (site.program.retval_register_plus_one != 0) KeepResult(record, site.program);
  return sink.OnHit(hit_);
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
