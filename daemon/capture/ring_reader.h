// Reads a session's ring, and puts each copied stack together from its chunks.
#pragma once

#include <memory>
#include <unordered_map>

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
  explicit RingReader(size_t counter_count);
  bool OnRecord(const void* record);
  void ForgetOldCopies(uint64_t time_ns);

  const size_t counter_count_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  HitHandler* handler_ = nullptr;

  std::unordered_map<uint32_t, StackCopy> copies_;  // by tid
  uint64_t next_forgetting_ns_ = 0;
};

}  // namespace pmud
