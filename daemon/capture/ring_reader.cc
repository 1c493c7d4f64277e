#include "daemon/capture/ring_reader.h"

#include <bpf/libbpf.h>

#include <algorithm>

#include "common/clock.h"

namespace pmud {
namespace {

constexpr uint64_t kOrphanAgeNs = 10 * kNsPerSecond;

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
  const uint64_t began_ns = chunks_.empty() ? 0 : NowNs();
  if (ring_buffer__consume(ring_.get()) < 0) return false;
  // Chunks whose hit then found no room.
  std::erase_if(chunks_, [began_ns](const auto& entry) {
    return entry.second.back().time_ns + kOrphanAgeNs < began_ns;
  });
  return true;
}

bool RingReader::OnRecord(const void* record) {
  if (*static_cast<const uint8_t*>(record) == PMUD_RECORD_CHUNK) {
    AddChunk(*static_cast<const pmud_chunk*>(record));
    return true;
  }
  const auto* head = static_cast<const pmud_hit*>(record);
  const auto* counts = reinterpret_cast<const __u64*>(head + 1);
  RawHit hit{*head, {counts, counter_count_}};
  if (head->type == PMUD_RECORD_COPIED_HIT) {
    AssembleCopy(*head, counts + counter_count_);
    hit.copy = &copy_;
  } else {
    hit.frames = {reinterpret_cast<const uint32_t*>(counts + counter_count_), head->frame_count};
  }
  return handler_->OnHit(hit);
}

void RingReader::AddChunk(const pmud_chunk& chunk) {
  if (!chunks_.contains(chunk.tid) && !spare_.empty()) {
    spare_.key() = chunk.tid;
    chunks_.insert(std::exchange(spare_, {}));
  }
  std::vector<pmud_chunk>& chunks = chunks_[chunk.tid];
  if (!chunks.empty() && chunks.back().time_ns != chunk.time_ns) chunks.clear();
  chunks.push_back(chunk);
}

void RingReader::AssembleCopy(const pmud_hit& hit, const __u64* registers) {
  std::copy_n(registers, copy_.registers.size(), copy_.registers.begin());
  copy_.chunks.clear();
  ChunksByThread::node_type own = chunks_.extract(hit.tid);
  if (own.empty()) return;
  if (own.mapped().back().time_ns == hit.time_ns) copy_.chunks.swap(own.mapped());
  own.mapped().clear();
  spare_ = std::move(own);

  // Out of order only when a signal handler ran on an alternate stack.
  const auto by_address = [](const pmud_chunk& a, const pmud_chunk& b) {
    return a.address < b.address;
  };
  if (!std::is_sorted(copy_.chunks.begin(), copy_.chunks.end(), by_address)) {
    std::sort(copy_.chunks.begin(), copy_.chunks.end(), by_address);
  }
}

}  // namespace pmud
