// A hit that owns its values and its stack, so that it can wait for the other half of its pair.
#pragma once

#include <string>
#include <vector>

#include "daemon/engine/events.h"
#include "proto/trace.pb.h"

namespace pmud {

struct HeldHit {
  HitHeader header;
  // The bytes of its key, after those of its pid.
  std::string key;

  // The rest is only for a hit that begins a pair. These are the words of a pmud_values.
  std::vector<uint64_t> values;
  std::vector<std::string> blobs;
  std::vector<uint32_t> frames;
  pb::StackEnd stack_end = pb::STACK_END_UNKNOWN;

  // An estimate of the memory that it takes.
  size_t CountBytes() const {
    size_t bytes = sizeof *this + key.size() + values.size() * sizeof(uint64_t) +
                   frames.size() * sizeof(uint32_t);
    for (const std::string& blob : blobs) bytes += sizeof(std::string) + blob.size();
    return bytes;
  }
};

}  // namespace pmud
