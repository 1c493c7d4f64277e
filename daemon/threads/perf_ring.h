// The ring buffer of a perf event that watches one whole CPU. libbpf opens, maps and reads it.
#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace pmud {

class PerfRing {
 public:
  // `body` is the rest of the record, and is valid only during the call.
  using RecordHandler = std::function<void(const perf_event_header& header, std::string_view body)>;

  // Opens the event on each of these CPUs, and returns the rings by CPU. `bytes` must be a power of
  // two and at least a page. The error is only the system's text and code.
  static Result<std::map<int, PerfRing>> Open(perf_event_attr attributes, std::vector<int> cpus,
                                              size_t bytes);

  // This signals an edge when the event's wakeup watermark is passed.
  int fd() const;
  // Passes on each record that is waiting, and returns how many bytes of the ring they took.
  size_t Drain(const RecordHandler& handler);

 private:
  // The rings that were opened together. They are freed when the last of them is dropped.
  struct Shared;

  PerfRing(std::shared_ptr<Shared> shared, size_t index)
      : shared_(std::move(shared)), index_(index) {}

  std::shared_ptr<Shared> shared_;
  size_t index_;
};

}  // namespace pmud
