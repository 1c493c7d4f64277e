// Keeps the latest packets of a detached session, so that a client can attach later and catch up.
//
// The backlog has a limit in bytes and drops its oldest packets. Each attached client has a Reader:
//
//   Backlog::Reader reader(backlog);
//   while (*reader.Next(backlog.end(), packet)) Send(packet);
//
// A packet needs the definitions in those before it, back to the last reset. So a reader that has
// missed some packets resumes at the next reset.
#pragma once

#include <deque>
#include <string>

#include "common/result.h"
#include "trace/container.h"

namespace pmud {

class Backlog {
 public:
  explicit Backlog(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // The newest packet is always kept, whatever its size.
  Result<> Add(std::string packet);

  // Packets are numbered from 0, and this is the number that the next one will get.
  uint64_t end() const { return first_ + entries_.size(); }
  // How many samples were ever added, and how many of them are still here.
  uint64_t samples() const { return samples_; }
  uint64_t kept_samples() const { return kept_samples_; }

  // Gives one client a valid stream, which starts with the header and has no gap in its sequence
  // numbers, whatever the backlog has dropped.
  class Reader {
   public:
    explicit Reader(const Backlog& backlog) : backlog_(backlog) {}

    // Overwrites `packet` with the next one. Returns false if none is left before number `end`.
    Result<bool> Next(uint64_t end, std::string& packet);
    // Turns the session's summary into this client's: samples that it missed count as lost.
    pb::Summary AdjustSummary(pb::Summary summary) const;

   private:
    Result<bool> Compose(const pb::Batch& batch, std::string& packet);

    const Backlog& backlog_;
    uint64_t next_ = 0;      // The backlog's number for the next packet.
    uint32_t sequence_ = 0;  // The client's number for it.
    uint64_t samples_ = 0;
    bool seeks_reset_ = false;
    bool has_reported_gap_ = false;
  };

 private:
  struct Entry {
    std::string packet;
    uint64_t samples = 0;
    bool is_reset = false;

    size_t bytes() const { return packet.size() + sizeof(Entry); }
  };

  void DropOldest();

  const uint64_t max_bytes_;
  PacketReader reader_;
  pb::Batch opening_;  // The header, and the notices that came with it.
  std::deque<Entry> entries_;
  uint64_t first_ = 0;  // The number of the oldest entry.
  uint64_t bytes_ = 0;
  uint64_t samples_ = 0;
  uint64_t kept_samples_ = 0;
};

}  // namespace pmud
