#include "client/views/events/trace_events.h"

#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

// Linux has no id this large, so the processes of each host, and our own tracks, get numbers apart.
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

void TraceEvents::Event(const Track& track, char phase, std::string_view name, uint64_t time_ns,
                        std::string_view more) {
  fmt::format_to(std::back_inserter(output_.buffer()),
                 "{}\n"
                 R"({{"ph":"{}","cat":"pmud","name":{},"pid":{},"tid":{},"ts":{}{}}})",
                 std::exchange(separator_, ","), phase, name, track.pid_, track.tid_,
                 Microseconds(time_ns), more);
}

void TraceEvents::Name(Track& track, const char* kind, std::string_view name) {
  Event(track, 'M', JsonString(kind), 0,
        Args(R"(,"name":)" + JsonString(name.empty() ? "?" : name)));
}

TraceEvents::Track& TraceEvents::TrackOf(const Thread& thread) {
  auto host = hosts_.find(thread.host);
  if (host == hosts_.end()) host = hosts_.emplace(thread.host, hosts_.size() * kIdStep).first;
  const uint64_t pid = host->second + thread.pid;
  const auto sibling = tracks_.lower_bound({pid, 0});
  const bool is_new_process = sibling == tracks_.end() || sibling->first.first != pid;
  const auto [found, is_new] = tracks_.try_emplace({pid, thread.tid});
  Track& track = found->second;
  if (!is_new && track.name_ == thread.comm) return track;
  track.pid_ = pid;
  track.tid_ = thread.tid;
  track.name_ = thread.comm;
  Name(track, "thread_name", thread.comm);
  if (is_new_process || thread.tid == thread.pid) {
    Name(track, "process_name",
         thread.host.empty() ? thread.comm
                             : fmt::format("{} {} on {}", thread.comm, thread.pid, thread.host));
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

void TraceEvents::Slice(Track& track, std::string_view name, uint64_t start_ns,
                        uint64_t duration_ns, std::string_view args) {
  const uint64_t end_ns = start_ns + duration_ns;
  auto& slices = track.slices_;
  auto inside = slices.end();
  while (inside != slices.begin() && std::prev(inside)->first >= start_ns) --inside;
  const bool nests = (inside == slices.begin() || std::prev(inside)->second <= start_ns) &&
                     (slices.empty() || slices.back().second <= end_ns);
  if (!nests) {
    const std::string id = fmt::format(R"(,"id2":{{"local":"{:#x}"}})", next_id_++);
    Event(track, 'b', name, start_ns, id + Args(args));
    return Event(track, 'e', name, end_ns, id);
  }
  slices.erase(inside, slices.end());
  slices.emplace_back(start_ns, end_ns);
  if (slices.size() > kMaxRecentSlices) slices.pop_front();
  Event(track, 'X', name, start_ns, R"(,"dur":)" + Microseconds(duration_ns) + Args(args));
}

void TraceEvents::AddCall(Track& track, std::string_view name, uint64_t start_ns, const Call& call,
                          const std::string& args) {
  if (call.has_returned()) return Slice(track, name, start_ns, call.duration_ns, args);
  const std::string all =
      args + fmt::format(R"(,"ended":"{}")", EndingName(call.ending)) + JsonAge(call);
  if (call.ending == pb::ENDING_PENDING) return Event(track, 'B', name, start_ns, Args(all));
  Instant(track, name, start_ns, all);
}

void TraceEvents::Instant(const Track& track, std::string_view name, uint64_t time_ns,
                          std::string_view args) {
  Event(track, 'i', name, time_ns, R"(,"s":"t")" + Args(args));
}

void TraceEvents::Counter(const Track& track, std::string_view name, uint64_t time_ns,
                          uint64_t value) {
  Event(track, 'C', name, time_ns,
        fmt::format(R"(,"args":{{"thread {}":{}}},"id":"{}")", track.tid_, value, track.tid_));
}

void TraceEvents::Arrow(const Track& from, uint64_t from_ns, const Track& to, uint64_t to_ns) {
  const std::string id = fmt::format(R"(,"id":{})", next_id_++);
  Event(from, 's', R"("enqueue")", from_ns, id);
  Event(to, 'f', R"("enqueue")", to_ns, id + R"(,"bp":"e")");
}

void TraceEvents::Finish(std::string_view summary) {
  output_.Write(
      fmt::format("\n"
                  R"(],"otherData":{{"summary":{}}}}})"
                  "\n",
                  JsonString(summary)));
  (void)output_.Flush();  // before the summary is said; the next flush reports a failure
}

}  // namespace pmud
