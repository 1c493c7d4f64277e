#include "daemon/capture/ring_reader.h"

#include <bpf/libbpf.h>

#include "common/clock.h"

namespace pmud {
namespace {

// The margin is for a thread that is preempted in the middle of a hit.
constexpr uint64_t kCopyLifeNs = PMUD_CHUNK_PERIOD_NS + 2 * kNsPerSecond;

}  // namespace

RingReader::RingReader(size_t counter_count)
    : counter_count_(counter_count), ring_(nullptr, ring_buffer__free) {}

Result<std::unique_ptr<RingReader>> RingReader::Open(int ring_map, size_t counter_count) {
  std::unique_ptr<RingReader> reader(new RingReader(counter_count));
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
    copies_[chunk.tid].AddChunk(chunk);
    return true;
  }
  const auto* head = static_cast<const pmud_hit*>(record);
  if (head->time_ns > next_forgetting_ns_) ForgetOldCopies(head->time_ns);
  const auto* counts = reinterpret_cast<const __u64*>(head + 1);
  RawHit hit{*head, {counts, counter_count_}};
  if (type == PMUD_RECORD_COPIED_HIT) {
    StackCopy& copy = copies_[head->tid];
    copy.SetHit(head->time_ns, counts + counter_count_);
    hit.copy = &copy;
  } else {
    hit.frames = {reinterpret_cast<const uint32_t*>(counts + counter_count_), head->frame_count};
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
