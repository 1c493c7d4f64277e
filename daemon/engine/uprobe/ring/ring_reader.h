// Turns the records in a session's BPF ring into the events of engine/events.h.
//
// A hit may take several records. The chunks of a copied stack and of long values come first, and
// are kept here until the hit's own record arrives.
#pragma once

#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "abi/bpf/calls.h"
#include "abi/bpf/records.h"
#include "abi/bpf/settings.h"
#include "common/result.h"
#include "daemon/engine/events.h"
#include "daemon/engine/value_chunks.h"

struct ring_buffer;

namespace pmud {

class RingReader {
 public:
  // `state` is that of the programs which write the ring, and must outlive the result.
  static Result<std::unique_ptr<RingReader>> Open(int ring_map, const pmud_config& config,
                                                  pmud_state& state);

  // Returns false if the sink asked for a pause. Otherwise the ring is empty, and its descriptor
  // will signal an edge when there is much to read, or something urgent.
  bool Drain(EventSink& sink);

  // The tail jumps that have been read, whose targets' exits are not probed yet.
  bool has_jumps() const { return !jumps_.empty(); }
  std::vector<pmud_jump> TakeJumps() { return std::exchange(jumps_, {}); }

 private:
  RingReader(const pmud_config& config, pmud_state& state);

  EventSink::Next OnRecord(const void* record, size_t bytes);
  void OnStackChunk(const pmud_chunk& chunk);
  EventSink::Next OnHitRecord(const pmud_hit& record, size_t bytes);
  StackCopy& CopyOf(uint32_t tid, uint32_t cpu);
  void ForgetOldCopies(uint64_t time_ns);

  const size_t counter_count_;
  const size_t kept_registers_;
  const bool works_per_cpu_;
  pmud_state& state_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  EventSink* sink_ = nullptr;  // only during Drain

  std::unordered_map<uint64_t, StackCopy> copies_;  // See CopyOf.
  uint64_t next_cleanup_ns_ = 0;
  ValueChunks value_chunks_;
  std::vector<pmud_jump> jumps_;
};

}  // namespace pmud
