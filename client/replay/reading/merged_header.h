// One header for several recordings, and how the samples of each fit into it.
#pragma once

#include <string>
#include <vector>

#include "client/replay/reading/recording.h"

namespace pmud {

struct MergedHeader {
  struct Part {
    uint32_t first_probe = 0;
    // For each of its counters, the index in the merged header, or -1.
    std::vector<int> counters;
    // Added to its times, modulo 2^64, to put them on the earliest recording's clock.
    uint64_t shift_ns = 0;
  };

  pb::Header header;
  std::vector<Part> parts;
  bool has_several_hosts = false;
  std::vector<std::string> notices;
};

// There is at least one recording, and each has a header.
MergedHeader MergeHeaders(const std::vector<Recording*>& recordings);

}  // namespace pmud
