#include "client/views/events/trace_events.h"

#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

// No Linux pid or tid is this large. Adding multiples of it keeps the processes of different hosts
// apart, and our own tracks apart from threads.
constexpr uint64_t kIdStep = 10'000'000;
constexpr size_t kMaxRecentSlices = 1024;

std::string Microseconds(uint64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

std::string Args(std::string_view members) {
  std::string out;
  AppendGroup("args", "{}", members, out);
  return out;
}

}  // namespace

TraceEvents::TraceEvents(Output& output) : output_(output) {
  output_.Write(R"({"displayTimeUnit":"ns","traceEvents":[)");
}

void TraceEvents::Event(const Track& track, Phase phase, std::string_view name, uint64_t time_ns,
                        std::string_view members) {
  fmt::format_to(std::back_inserter(output_.buffer()),
                 "{}\n"
                 R"({{"ph":"{}","cat":"pmud","name":{},"pid":{},"tid":{},"ts":{}{}}})",
                 separator_, static_cast<char>(phase), name, track.pid_, track.tid_,
                 Microseconds(time_ns), members);
  separator_ = ",";
}

void TraceEvents::Name(Track& track, const char* kind, std::string_view name) {
  Event(track, Phase::kMetadata, JsonString(kind), 0,
        Args(R"(,"name":)" + JsonString(name.empty() ? "?" : name)));
}

uint64_t TraceEvents::PidOf(const Thread& thread) {
  auto host = pid_offset_of_host_.find(thread.host);
  if (host == pid_offset_of_host_.end())
    host = pid_offset_of_host_.emplace(thread.host, pid_offset_of_host_.size() * kIdStep).first;
  return host->second + thread.pid;
}

TraceEvents::Track& TraceEvents::TrackOf(const Thread& thread) {
  const uint64_t pid = PidOf(thread);
  const auto sibling = tracks_.lower_bound({pid, 0});
  const bool is_new_process = sibling == tracks_.end() || sibling->first.pid != pid;
  const auto [found, is_new] = tracks_.try_emplace({pid, thread.tid});
  Track& track = found->second;
  if (!is_new && track.name_ == thread.comm) return track;
  track.pid_ = pid;
  track.tid_ = thread.tid;
  track.name_ = thread.comm;
  Name(track, "thread_name", thread.comm);
  if (is_new_process || thread.tid == thread.pid) {
    std::string name = thread.comm;
    if (!thread.host.empty()) name += fmt::format(" {} on {}", thread.pid, thread.host);
    if (!thread.in.container.empty()) name += " in " + WholeName(thread.in);
    Name(track, "process_name", name);
  }
  return track;
}

TraceEvents::Track& TraceEvents::AddTrack(const Track& beside, std::string_view name) {
  const uint32_t tid = kIdStep + added_tracks_++;
  Track& track = tracks_[{beside.pid_, tid}];
  track.pid_ = beside.pid_;
  track.tid_ = tid;
  Name(track, "thread_name", name);
  return track;
}

bool TraceEvents::Track::TryNest(Span slice) {
  // The slices that began with it or later must lie inside it, and the rest must end before it.
  auto first_inside = slices_.end();
  while (first_inside != slices_.begin() && std::prev(first_inside)->start_ns >= slice.start_ns)
    --first_inside;
  const bool overlaps_earlier =
      first_inside != slices_.begin() && std::prev(first_inside)->end_ns > slice.start_ns;
  const bool ends_too_soon = !slices_.empty() && slices_.back().end_ns > slice.end_ns;
  if (overlaps_earlier || ends_too_soon) return false;

  slices_.erase(first_inside, slices_.end());
  slices_.push_back(slice);
  if (slices_.size() > kMaxRecentSlices) slices_.pop_front();
  return true;
}

void TraceEvents::InnerSlice(const Track& track, std::string_view name, uint64_t start_ns,
                             uint64_t duration_ns, std::string_view args) {
  Event(track, Phase::kComplete, name, start_ns,
        R"(,"dur":)" + Microseconds(duration_ns) + Args(args));
}

void TraceEvents::Slice(Track& track, std::string_view name, uint64_t start_ns,
                        uint64_t duration_ns, std::string_view args) {
  const uint64_t end_ns = start_ns + duration_ns;
  const bool nests = track.TryNest({start_ns, end_ns});
  if (nests) {
    InnerSlice(track, name, start_ns, duration_ns, args);
    return;
  }
  const std::string id = fmt::format(R"(,"id2":{{"local":"{:#x}"}})", next_id_++);
  Event(track, Phase::kAsyncBegin, name, start_ns, id + Args(args));
  Event(track, Phase::kAsyncEnd, name, end_ns, id);
}

void TraceEvents::AddCall(Track& track, std::string_view name, uint64_t start_ns, const Call& call,
                          const std::string& args) {
  if (call.has_returned()) {
    Slice(track, name, start_ns, call.duration_ns, args);
    return;
  }
  const std::string all_args =
      args + fmt::format(R"(,"ended":"{}")", EndingName(call.ending)) + JsonAge(call);
  if (call.ending == pb::ENDING_PENDING) {
    Event(track, Phase::kBegin, name, start_ns, Args(all_args));
  } else {
    Instant(track, name, start_ns, all_args);
  }
}

void TraceEvents::Instant(const Track& track, std::string_view name, uint64_t time_ns,
                          std::string_view args) {
  Event(track, Phase::kInstant, name, time_ns, R"(,"s":"t")" + Args(args));
}

void TraceEvents::Counter(const Track& track, std::string_view name, uint64_t time_ns,
                          uint64_t value) {
  Event(track, Phase::kCounter, name, time_ns,
        fmt::format(R"(,"args":{{"thread {}":{}}},"id":"{}")", track.tid_, value, track.tid_));
}

void TraceEvents::Arrow(const Track& from, uint64_t from_ns, const Track& to, uint64_t to_ns,
                        std::string_view name) {
  const std::string id = fmt::format(R"(,"id":{})", next_id_++);
  Event(from, Phase::kFlowStart, name, from_ns, id);
  Event(to, Phase::kFlowEnd, name, to_ns, id + R"(,"bp":"e")");
}

void TraceEvents::Finish(std::string_view summary) {
  output_.Write(
      fmt::format("\n"
                  R"(],"otherData":{{"summary":{}}}}})"
                  "\n",
                  JsonString(summary)));
  // The timeline must come out before the summary on stderr. The next flush reports any failure.
  (void)output_.Flush();
}

}  // namespace pmud
