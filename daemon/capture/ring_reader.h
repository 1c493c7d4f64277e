// Reads a session's ring, and puts each copied stack together from its chunks.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "common/result.h"
#include "daemon/capture/hit_source.h"

struct ring_buffer;

namespace pmud {

class RingReader {
 public:
  static Result<std::unique_ptr<RingReader>> Open(int ring_map, size_t counter_count);

  // As HitSource::Read.
  bool Read(HitHandler& handler);

 private:
  using ChunksByThread = std::unordered_map<uint32_t, std::vector<pmud_chunk>>;

  explicit RingReader(size_t counter_count);
  bool OnRecord(const void* record);
  void AddChunk(const pmud_chunk& chunk);
  void AssembleCopy(const pmud_hit& hit, const __u64* registers);

  const size_t counter_count_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  HitHandler* handler_ = nullptr;

  // Threads write their chunks at the same time, so they arrive interleaved.
  ChunksByThread chunks_;
  ChunksByThread::node_type spare_;  // saves an allocation for each copied stack
  StackCopy copy_;
};

}  // namespace pmud
