// The latest frames of a detached session, within a number of bytes, and each watcher's way through
// them. A frame needs those before it, back to the last reset, so a watcher who has missed some
// goes on at a reset.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "trace/container.h"

namespace pmud {

class Backlog {
 public:
  explicit Backlog(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // The newest frame is kept whatever its size.
  Result<> Add(std::string frame);

  // Frames are numbered from 0, and this is the next one's number.
  uint64_t end() const { return first_ + entries_.size(); }
  uint64_t samples() const { return samples_; }
  uint64_t kept_samples() const { return kept_samples_; }

  // What it gives is a stream of its own: it begins with the header, and has no gap in its numbers.
  class Reader {
   public:
    explicit Reader(const Backlog& backlog) : backlog_(backlog) {}

    // Returns false if no frame before `end` is left to give.
    Result<bool> Next(uint64_t end, std::string& frame);
    // Of the session's, what was not given counts as lost.
    pb::Summary Own(pb::Summary summary) const;

   private:
    Result<bool> Compose(const pb::Batch& batch, std::string& frame);

    const Backlog& backlog_;
    uint64_t next_ = 0;
    uint32_t sequence_ = 0;
    uint64_t samples_ = 0;
    bool seeks_reset_ = false;
    bool has_told_of_gap_ = false;
  };

 private:
  struct Entry {
    std::string frame;
    uint64_t samples = 0;
    bool is_reset = false;
  };

  const uint64_t max_bytes_;
  PacketReader reader_;
  pb::Batch opening_;  // the header, and the notices that came with it
  std::deque<Entry> entries_;
  uint64_t first_ = 0;
  uint64_t bytes_ = 0;
  uint64_t samples_ = 0;
  uint64_t kept_samples_ = 0;
};

}  // namespace pmud
