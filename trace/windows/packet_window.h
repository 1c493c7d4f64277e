// The flight recorder's memory. It keeps the latest packets of a trace, still compressed, and can
// write the samples from any time on as a recording that stands alone:
//
//   window.Add(packet, NowNs());          // For each packet.
//   window.KeepFrom(NowNs() - last_ns);   // Now and then.
//   window.Write(NowNs() - last_ns, &hit_counts, write_bytes);
//
// A packet needs the definitions in those before it, back to the last reset. So packets are dropped
// a whole epoch at a time, and those from before the window are written without their samples.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "trace/container.h"

namespace pmud {

class PacketWindow {
 public:
  // Receives the bytes of a recording, piece by piece.
  using WriteBytes = std::function<Result<>(std::string_view)>;

  PacketWindow(pb::Header header, uint64_t max_bytes)
      : header_(std::move(header)), max_bytes_(max_bytes) {}

  // A call that did not return counts as ending at `now_ns`.
  Result<> Add(std::string_view packet, uint64_t now_ns);

  // Frees what is older. The caller promises that no later Write will start before `ns`.
  void KeepFrom(uint64_t ns);

  // If lack of room has made it drop samples, this is the time from which it still has them all.
  uint64_t whole_from_ns() const { return whole_from_ns_; }

  // Writes a recording of the samples that ended at `from_ns` or later. `hit_counts` is the summary
  // of all the packets added so far, and without it the recording has no summary. Returns the
  // recording's own counts, in which the earlier samples are skipped.
  Result<pb::Summary> Write(uint64_t from_ns, const pb::Summary* hit_counts,
                            const WriteBytes& write_bytes);

 private:
  struct Entry {
    std::string packet;
    uint64_t arrived_ns = 0;
    uint64_t samples = 0;
  };
  struct Epoch {
    std::vector<Entry> entries;
    std::vector<std::string> notices;
    uint64_t last_ns = 0;  // When its latest sample ended.
    uint64_t bytes = 0;
  };

  void DropEpoch();
  pb::Batch OpeningBatch(uint64_t from_ns) const;

  const pb::Header header_;
  const uint64_t max_bytes_;
  PacketReader reader_;
  pb::Batch batch_;
  std::deque<Epoch> epochs_{1};
  std::vector<std::string> old_notices_;  // Those of the dropped epochs.
  uint64_t bytes_ = 0;
  uint64_t whole_from_ns_ = 0;
};

}  // namespace pmud
