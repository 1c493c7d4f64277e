// Before format 1.3 a pending call has no age. But it lasted until the trace's end, and the summary
// says when that was. Pending calls come just before the summary, so this reads ahead to it, and
// holds the frames in between until they are asked for.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "trace/packet_scanner.h"

namespace pmud {

class EndFinder {
 public:
  explicit EndFinder(PacketScanner& scanner) : scanner_(scanner) {}

  // In place of the scanner's Next.
  PacketScanner::Found NextPacket();

  // Takes each frame's batch. It reads ahead at the first that has pending calls without ages.
  void Consider(const pb::Batch& batch);

  // Until when those calls lasted, if that is known.
  std::optional<uint64_t> pending_until_ns() const {
    return has_removed_probes_ ? std::nullopt : end_ns_;
  }

 private:
  struct HeldPacket {
    std::string bytes;
    PacketScanner::Found found;  // its frame is in `bytes`
  };

  void NoteNotices(const pb::Batch& batch);
  void ReadToSummary();

  PacketScanner& scanner_;
  std::deque<HeldPacket> held_;
  std::string current_;
  std::optional<uint64_t> end_ns_;
  bool has_read_ahead_ = false;
  bool has_removed_probes_ = false;
};

}  // namespace pmud
