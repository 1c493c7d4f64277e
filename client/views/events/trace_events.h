// Writes a timeline in the Trace Event format, which is the JSON that Perfetto, Chromium and
// speedscope open:
//
//   TraceEvents events(output);
//   events.Slice(events.TrackOf(thread), JsonString("parse"), start_ns, duration_ns, "");
//   events.Finish(summary_line);
//
// Each event is written at once, so memory grows only with the number of threads. There is an event
// for every sample, so they are written as plain text, like the rest of json_parts.h.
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
  // One row of the timeline.
  class Track {
    friend TraceEvents;
    struct Span {
      uint64_t start_ns = 0;
      uint64_t end_ns = 0;
    };

    // Remembers a slice, unless it partly overlaps an earlier one. Returns whether it did.
    bool TryNest(Span slice);

    uint64_t pid_ = 0;
    uint32_t tid_ = 0;
    std::string name_;
    // The latest outermost slices, in order of time.
    std::deque<Span> slices_;
  };

  explicit TraceEvents(Output& output);

  // A track stays valid for as long as this object.
  Track& TrackOf(const Thread& thread);
  // Adds a track that belongs to no thread, in the same process as `beside`.
  Track& AddTrack(const Track& beside, std::string_view name);

  // In the functions below, `name` is a JSON string, and `args` are members as in json_parts.h.

  // A track's slices should come in the order of their ends. The format needs them to nest. One
  // that does not, as happens with coroutines, is written as an asynchronous event beside the
  // track.
  void Slice(Track& track, std::string_view name, uint64_t start_ns, uint64_t duration_ns,
             std::string_view args);
  // The caller knows that this one nests, whenever it comes.
  void InnerSlice(const Track& track, std::string_view name, uint64_t start_ns,
                  uint64_t duration_ns, std::string_view args);
  // A call that returned is a slice, and a pending one is a slice that stays open. Any other is an
  // instant, because its end is unknown.
  void AddCall(Track& track, std::string_view name, uint64_t start_ns, const Call& call,
               const std::string& args);
  void Instant(const Track& track, std::string_view name, uint64_t time_ns, std::string_view args);
  void Counter(const Track& track, std::string_view name, uint64_t time_ns, uint64_t value);
  // Draws an arrow from the slice that contains `from_ns` to the one that contains `to_ns`.
  void Arrow(const Track& from, uint64_t from_ns, const Track& to, uint64_t to_ns,
             std::string_view name = R"("enqueue")");

  void Finish(std::string_view summary);

 private:
  // The format's own letters for the kinds of event.
  enum class Phase : char {
    kMetadata = 'M',
    kComplete = 'X',
    kBegin = 'B',
    kAsyncBegin = 'b',
    kAsyncEnd = 'e',
    kInstant = 'i',
    kCounter = 'C',
    kFlowStart = 's',
    kFlowEnd = 'f',
  };
  struct TrackId {
    uint64_t pid = 0;
    uint32_t tid = 0;

    auto operator<=>(const TrackId&) const = default;
  };

  void Event(const Track& track, Phase phase, std::string_view name, uint64_t time_ns,
             std::string_view members);
  void Name(Track& track, const char* kind, std::string_view name);
  uint64_t PidOf(const Thread& thread);

  Output& output_;
  std::map<std::string, uint64_t, std::less<>> pid_offset_of_host_;
  std::map<TrackId, Track> tracks_;
  uint32_t added_tracks_ = 0;
  uint64_t next_id_ = 1;
  const char* separator_ = "";
};

}  // namespace pmud
