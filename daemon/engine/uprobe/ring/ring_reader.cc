#include "daemon/engine/uprobe/ring/ring_reader.h"

#include <bpf/libbpf.h>

#include <atomic>
#include <cstring>

#include "common/clock.h"

namespace pmud {
namespace {

// A hit reuses only chunks from its own period. The margin is for a thread that is preempted in the
// middle of a hit.
constexpr uint64_t kCopyLifeNs = PMUD_CHUNK_PERIOD_NS + 2 * kNsPerSecond;

HitHeader ToHitHeader(const pmud_hit& record) {
  HitHeader header{.time_ns = record.time_ns,
                   .pc = record.pc,
                   .probe = record.probe,
                   .pid = record.pid,
                   .tid = record.tid,
                   .cpu = record.cpu,
                   .cgroup = record.cgroup};
  std::memcpy(header.comm.data(), record.comm, sizeof record.comm);
  return header;
}

CallEnd ToCallEnd(const pmud_ending& ending) {
  CallEnd end{.how = static_cast<pmud_ended>(ending.ended),
              .duration_ns = ending.duration_ns,
              .traps = ending.probe_cost % PMUD_STEP,
              .single_steps = ending.probe_cost / PMUD_STEP,
              .goroutine = ending.goroutine,
              .watched = static_cast<pmud_watched>(ending.watched)};
  if (ending.tail_caller_plus_one != 0) end.tail_caller = ending.tail_caller_plus_one - 1;
  return end;
}

}  // namespace

RingReader::RingReader(const pmud_config& config, pmud_state& state)
    : counter_count_(config.counter_count),
      kept_registers_(config.kept_registers),
      works_per_cpu_(config.works_per_cpu != 0),
      state_(state),
      ring_(nullptr, ring_buffer__free) {}

Result<std::unique_ptr<RingReader>> RingReader::Open(int ring_map, const pmud_config& config,
                                                     pmud_state& state) {
  std::unique_ptr<RingReader> reader(new RingReader(config, state));
  // After a negative result, libbpf consumes the record and stops.
  const auto on_record = [](void* self, void* record, size_t bytes) {
    const EventSink::Next next = static_cast<RingReader*>(self)->OnRecord(record, bytes);
    return next == EventSink::Next::kKeepReading ? 0 : -1;
  };
  reader->ring_.reset(ring_buffer__new(ring_map, on_record, reader.get(), nullptr));
  if (!reader->ring_) return FailErrno("cannot map the ring");
  return reader;
}

bool RingReader::Drain(EventSink& sink) {
  sink_ = &sink;
  if (ring_buffer__consume(ring_.get()) < 0) return false;
  // A wakeup costs the target several hits, so the programs send none until they are asked again.
  std::atomic_ref(state_.reader_woken) = 0;
  return true;
}

// The first byte of every record is its type.
EventSink::Next RingReader::OnRecord(const void* record, size_t bytes) {
  switch (*static_cast<const uint8_t*>(record)) {
    case PMUD_RECORD_CHUNK:
    case PMUD_RECORD_SAME_CHUNK:
      OnStackChunk(*static_cast<const pmud_chunk*>(record));
      return EventSink::Next::kKeepReading;
    case PMUD_RECORD_VALUE_CHUNK: {
      const auto& chunk = *static_cast<const pmud_value_chunk*>(record);
      value_chunks_.Add(chunk.serial, chunk);
      return EventSink::Next::kKeepReading;
    }
    case PMUD_RECORD_JUMP:
      jumps_.push_back(*static_cast<const pmud_jump*>(record));
      return EventSink::Next::kKeepReading;
    case PMUD_RECORD_PYTHON_PIECE:
      sink_->OnPythonPiece(*static_cast<const pmud_python_piece*>(record));
      return EventSink::Next::kKeepReading;
    default:
      return OnHitRecord(*static_cast<const pmud_hit*>(record), bytes);
  }
}

// The programs remember which chunks they have sent for each thread, or in the fallback for each
// CPU. A thread then has one copy for each CPU that it has run on.
StackCopy& RingReader::CopyOf(uint32_t tid, uint32_t cpu) {
  return copies_[works_per_cpu_ ? uint64_t{cpu} << 32 | tid : tid];
}

void RingReader::OnStackChunk(const pmud_chunk& chunk) {
  StackCopy& copy = CopyOf(chunk.tid, chunk.cpu);
  const StackCopy::ChunkId id{chunk.time_ns, chunk.address, chunk.hash};
  if (chunk.type == PMUD_RECORD_CHUNK) {
    copy.AddChunk(id, chunk.words);
  } else {
    copy.ReuseChunk(id);
  }
}

// The record goes on with its counts, its values, and a last part that depends on its type.
EventSink::Next RingReader::OnHitRecord(const pmud_hit& record, size_t bytes) {
  const uint8_t type = record.type;
  const auto* counts = reinterpret_cast<const __u64*>(&record + 1);
  const __u64* last_part = counts + pmud_detail_words(counter_count_, kept_registers_);

  // The definition of a stack that the kernel walked has no time.
  if (type != PMUD_RECORD_STACK && record.time_ns > next_cleanup_ns_)
    ForgetOldCopies(record.time_ns);

  Hit hit{.header = ToHitHeader(record),
          .stack = {.id = record.stack_hash, .end = static_cast<pmud_stack_end>(record.stack_end)},
          .counts = {counts, counter_count_}};
  CallEnd call_end;
  if (type == PMUD_RECORD_COPIED_HIT || type == PMUD_RECORD_COPIED_STACK) {
    StackCopy& copy = CopyOf(record.tid, record.cpu);
    copy.SetHit(record.time_ns, last_part);
    hit.stack.copy = &copy;
    const __u64* python_id = last_part + PMUD_REGISTERS;
    const char* end = reinterpret_cast<const char*>(&record) + bytes;
    if (reinterpret_cast<const char*>(python_id) < end) hit.stack.python_id = *python_id;
  } else if (type == PMUD_RECORD_CALL) {
    call_end = ToCallEnd(*reinterpret_cast<const pmud_ending*>(last_part));
    hit.call_end = &call_end;
  } else {
    hit.stack.SetWalkedFrames({reinterpret_cast<const uint32_t*>(last_part), record.frame_count});
  }
  if (type == PMUD_RECORD_STACK || type == PMUD_RECORD_COPIED_STACK)
    return sink_->OnStackDefinition(hit.header, hit.stack);
  if (kept_registers_ == 0) return sink_->OnHit(hit);

  hit.values = reinterpret_cast<const pmud_values*>(counts + counter_count_);
  std::vector<std::string> blobs = value_chunks_.Take(hit.values->serial);
  hit.blobs = blobs;
  return sink_->OnHit(hit);
}

// This goes by the records' time and not the clock, since they may have waited long for the client.
void RingReader::ForgetOldCopies(uint64_t time_ns) {
  next_cleanup_ns_ = time_ns + PMUD_CHUNK_PERIOD_NS;
  std::erase_if(copies_, [time_ns](const auto& thread_and_copy) {
    return thread_and_copy.second.time_ns() + kCopyLifeNs < time_ns;
  });
}

}  // namespace pmud
