// The latest frames of a trace, as they came, from which a recording of its own can be written.
//
// A frame needs the definitions of those before it, back to the last reset. So frames leave an
// epoch at a time, and those that are too old are written without their samples.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "client/output/output.h"
#include "trace/container.h"

namespace pmud {

class PacketWindow {
 public:
  PacketWindow(pb::Header header, uint64_t max_bytes)
      : header_(std::move(header)), max_bytes_(max_bytes) {}

  // A call that did not return counts as ending at `now_ns`.
  Result<> Add(std::string_view frame, uint64_t now_ns);

  // No later Write will begin before this.
  void KeepFrom(uint64_t ns);

  // The earliest time from which it has every sample, if lack of room made it drop some.
  uint64_t whole_from_ns() const { return whole_from_ns_; }

  // Writes the samples that ended from `from_ns` on. `tally` covers all that were added, and may be
  // null. Returns it with those before counted as skipped.
  Result<pb::Summary> Write(uint64_t from_ns, const pb::Summary* tally, Output& file);

 private:
  struct Entry {
    std::string frame;
    uint64_t arrived_ns = 0;
    uint64_t samples = 0;
  };
  struct Epoch {
    std::vector<Entry> entries;
    std::vector<std::string> notices;
    uint64_t last_ns = 0;
    uint64_t bytes = 0;
  };

  void DropEpoch();

  const pb::Header header_;
  const uint64_t max_bytes_;
  PacketReader reader_;
  pb::Batch batch_;
  std::deque<Epoch> epochs_{1};
  std::vector<std::string> old_notices_;
  uint64_t bytes_ = 0;
  uint64_t whole_from_ns_ = 0;
};

}  // namespace pmud
