// Writes the Trace Event format, the JSON that Perfetto, Chromium and speedscope open. It streams,
// and its memory grows only with the threads.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "client/output/output.h"
#include "trace/model.h"

namespace pmud {

class TraceEvents {
 public:
  class Track {
    friend TraceEvents;
    uint64_t pid_ = 0;
    uint32_t tid_ = 0;
    std::string name_;
    // The outermost slices of late, in order.
    std::deque<std::pair<uint64_t, uint64_t>> slices_;
  };

  explicit TraceEvents(Output& output);

  // Tracks last as long as this.
  Track& TrackOf(const Thread& thread);
  // One that is no thread's, beside a thread's in its process.
  Track& AddTrack(const Track& beside, std::string_view name);

  // A `name` is JSON, and `args` are members, each after a comma.

  // A track's slices should come in the order of their ends. One that would not nest, as happens
  // with coroutines, goes beside the track.
  void Slice(Track& track, std::string_view name, uint64_t start_ns, uint64_t duration_ns,
             std::string_view args);
  // A slice if it returned, an open one if it is pending, and else a mark, as its end is unknown.
  void AddCall(Track& track, std::string_view name, uint64_t start_ns, const Call& call,
               const std::string& args);
  void Instant(const Track& track, std::string_view name, uint64_t time_ns, std::string_view args);
  void Counter(const Track& track, std::string_view name, uint64_t time_ns, uint64_t value);
  // From the slice that holds the one time to the slice that holds the other.
  void Arrow(const Track& from, uint64_t from_ns, const Track& to, uint64_t to_ns);

  void Finish(std::string_view summary);

 private:
  void Event(const Track& track, char phase, std::string_view name, uint64_t time_ns,
             std::string_view more);
  void Name(Track& track, const char* kind, std::string_view name);

  Output& output_;
  std::map<std::string, uint64_t, std::less<>> hosts_;
  std::map<std::pair<uint64_t, uint32_t>, Track> tracks_;
  uint32_t added_tracks_ = 0;
  uint64_t next_id_ = 1;
  const char* separator_ = "";
};

}  // namespace pmud
