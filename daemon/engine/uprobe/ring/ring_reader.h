// Reads a session's ring, and puts each hit together from the records that came before it.
#pragma once

#include <memory>
#include <unordered_map>

#include "common/result.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/uprobe/ring/value_chunks.h"

struct ring_buffer;

namespace pmud {

class RingReader {
 public:
  static Result<std::unique_ptr<RingReader>> Open(int ring_map, size_t counter_count,
                                                  size_t kept_registers);

  // As HitSource::Read.
  bool Read(HitHandler& handler);

 private:
  RingReader(size_t counter_count, size_t kept_registers);
  bool OnRecord(const void* record);
  void ForgetOldCopies(uint64_t time_ns);

  const size_t counter_count_;
  const size_t kept_registers_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  HitHandler* handler_ = nullptr;

  std::unordered_map<uint32_t, StackCopy> copies_;  // by tid
  uint64_t next_forgetting_ns_ = 0;
  ValueChunks pieces_;
};

}  // namespace pmud
