// Gives an age to the pending calls of old recordings.
//
// Before format 1.3, a call that was still in progress at the end of a trace was recorded without
// its age. But it lasted until the trace ended, and the summary says when that was. Pending calls
// come just before the summary, so this reads ahead to it, and holds the packets in between until
// they are asked for.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "trace/packet_scanner.h"

namespace pmud {

class SummaryLookahead {
 public:
  explicit SummaryLookahead(PacketScanner& scanner) : scanner_(scanner) {}

  // Call this in place of the scanner's Next.
  PacketScanner::Found NextPacket();

  // Call this with each packet's content. It reads ahead at the first that has pending calls
  // without ages.
  void Consider(const pb::Batch& batch);

  // Returns the time until which those calls lasted, if that is known.
  std::optional<uint64_t> pending_until_ns() const {
    return has_removed_probes_ ? std::nullopt : end_ns_;
  }

 private:
  struct HeldPacket {
    std::string bytes;
    PacketScanner::Found found;  // Its `packet` is stale, and `bytes` is a copy of that.
  };

  void NoteNotices(const pb::Batch& batch);
  void ReadToSummary();

  PacketScanner& scanner_;
  std::deque<HeldPacket> held_;
  // The bytes of the held packet that was returned last.
  std::string current_;
  std::optional<uint64_t> end_ns_;
  bool has_read_ahead_ = false;
  bool has_removed_probes_ = false;
};

}  // namespace pmud
