#include "daemon/engine/uprobe/ring/ring_reader.h"

#include <bpf/libbpf.h>

#include "common/clock.h"

namespace pmud {
namespace {

// The margin is for a thread that is preempted in the middle of a hit.
constexpr uint64_t kCopyLifeNs = PMUD_CHUNK_PERIOD_NS + 2 * kNsPerSecond;

}  // namespace

RingReader::RingReader(size_t counter_count, size_t kept_registers)
    : counter_count_(counter_count),
      kept_registers_(kept_registers),
      ring_(nullptr, ring_buffer__free) {}

Result<std::unique_ptr<RingReader>> RingReader::Open(int ring_map, size_t counter_count,
                                                     size_t kept_registers) {
  std::unique_ptr<RingReader> reader(new RingReader(counter_count, kept_registers));
  const auto on_record = [](void* self, void* record, size_t /*size*/) {
    return static_cast<RingReader*>(self)->OnRecord(record) ? 0 : -1;
  };
  reader->ring_.reset(ring_buffer__new(ring_map, on_record, reader.get(), nullptr));
  if (!reader->ring_) return FailErrno("cannot map the ring");
  return reader;
}

bool RingReader::Read(HitHandler& handler) {
  handler_ = &handler;
  return ring_buffer__consume(ring_.get()) >= 0;
}

bool RingReader::OnRecord(const void* record) {
  const uint8_t type = *static_cast<const uint8_t*>(record);
  if (type == PMUD_RECORD_CHUNK || type == PMUD_RECORD_SAME_CHUNK) {
    const auto& chunk = *static_cast<const pmud_chunk*>(record);
    const StackCopy::ChunkId id{chunk.time_ns, chunk.address, chunk.hash};
    if (type == PMUD_RECORD_CHUNK) {
      copies_[chunk.tid].AddChunk(id, chunk.words);
    } else {
      copies_[chunk.tid].ReuseChunk(id);
    }
    return true;
  }
  if (type == PMUD_RECORD_VALUE_CHUNK) {
    pieces_.Add(*static_cast<const pmud_value_chunk*>(record));
    return true;
  }
  if (type == PMUD_RECORD_JUMP) {
    handler_->OnJump(*static_cast<const pmud_jump*>(record));
    return true;
  }
  const auto* head = static_cast<const pmud_hit*>(record);
  // A stack that was walked for a call has no time.
  if (type != PMUD_RECORD_STACK && head->time_ns > next_forgetting_ns_)
    ForgetOldCopies(head->time_ns);
  const auto* counts = reinterpret_cast<const __u64*>(head + 1);
  RawHit hit{*head, {counts, counter_count_}};
  const __u64* rest = counts + pmud_detail_words(counter_count_, kept_registers_);
  if (type == PMUD_RECORD_COPIED_HIT || type == PMUD_RECORD_COPIED_STACK) {
    StackCopy& copy = copies_[head->tid];
    copy.SetHit(head->time_ns, rest);
    hit.copy = &copy;
  } else if (type == PMUD_RECORD_CALL) {
    hit.ending = reinterpret_cast<const pmud_ending*>(rest);
  } else {
    hit.frames = {reinterpret_cast<const uint32_t*>(rest), head->frame_count};
  }
  std::vector<std::string> blobs;
  if (kept_registers_ > 0 && !hit.names_stack()) {
    hit.values = reinterpret_cast<const pmud_values*>(counts + counter_count_);
    blobs = pieces_.Take(hit.values->serial);
    hit.blobs = blobs;
  }
  return handler_->OnHit(hit);
}

// By the time of the records, not the clock, since the ring may have waited long for the client.
void RingReader::ForgetOldCopies(uint64_t time_ns) {
  next_forgetting_ns_ = time_ns + PMUD_CHUNK_PERIOD_NS;
  std::erase_if(copies_, [time_ns](const auto& entry) {
    return entry.second.time_ns() + kCopyLifeNs < time_ns;
  });
}

}  // namespace pmud
