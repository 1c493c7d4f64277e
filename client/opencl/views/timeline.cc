// The Perfetto view of an OpenCL trace. It shows calls on the tracks of their threads, commands on
// the tracks of their queues, and an arrow from each call to its command.
#include <algorithm>

#include "client/opencl/views/base_view.h"
#include "client/opencl/views/opencl_views.h"
#include "client/views/events/trace_events.h"
#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

class ClTimeline final : public ClView {
 public:
  ClTimeline(const ViewOptions& options, Output& output)
      : ClView(options, output), events_(output) {}

 private:
  // Commands that run at once, as those of an out-of-order queue may, get a lane each.
  struct Lane {
    TraceEvents::Track* track;
    uint64_t free_from_ns;
  };
  struct Queue {
    std::vector<Lane> lanes;
    // What must be added to a time on the device's clock to get the time on the samples' clock.
    int64_t shift_ns = 0;
  };

  bool writes_json() const override { return true; }
  std::string RenderStack(const ShownStack& stack) const override { return JsonStackLine(stack); }

  Lane& LaneFor(Queue& queue, const ClCall& call, const TraceEvents::Track& thread,
                uint64_t start_ns) {
    constexpr size_t kMaxLanes = 64;
    const auto lane = std::ranges::find_if(
        queue.lanes, [&](const Lane& own) { return own.free_from_ns <= start_ns; });
    if (lane != queue.lanes.end()) return *lane;
    if (queue.lanes.size() == kMaxLanes) return queue.lanes.back();
    TraceEvents::Track& track = events_.AddTrack(thread, fmt::format("queue {:#x}", call.queue));
    return queue.lanes.emplace_back(Lane{.track = &track, .free_from_ns = 0});
  }

  void ShowRun(const ClCall& call, const DeviceTimes& device, const TraceEvents::Track& thread) {
    Queue& queue = queues_[call.InItsProcess(call.queue)];
    // The command was queued during its call, which gives bounds for the shift. The clocks drift
    // apart, so the shift may have to change, but it changes no more than these bounds demand.
    const auto earliest = static_cast<int64_t>(call.time_ns - device.queued_ns);
    const auto latest = static_cast<int64_t>(call.enqueued_ns - device.queued_ns);
    const bool is_first_command = queue.lanes.empty();
    if (is_first_command) queue.shift_ns = earliest;
    queue.shift_ns = std::max(earliest, std::min(queue.shift_ns, latest));
    const uint64_t start_ns = device.start_ns + queue.shift_ns;
    // Overlap is judged on the device's clock, so that a change of the shift opens no lane.
    Lane& lane = LaneFor(queue, call, thread, device.start_ns);
    lane.free_from_ns = device.end_ns;
    const std::string_view name = call.kind != ClCallKind::kLaunch ? call.function : call.kernel;
    events_.Slice(*lane.track, JsonString(name.empty() ? "unknown" : name), start_ns,
                  device.duration_ns(), call.details);
    events_.Arrow(thread, call.time_ns, *lane.track, start_ns);
  }

  void ShowCall(const ClCall& call) override {
    TraceEvents::Track& thread = events_.TrackOf(call.thread);
    const std::string name = JsonString(call.function);
    const std::string args = call.details + call.stack;
    events_.AddCall(thread, name, call.time_ns, call.call, args);
    if (call.device) ShowRun(call, *call.device, thread);
  }

  void ShowTotals(const Totals& totals, const pb::Summary* summary) override {
    events_.Finish(SummaryLine(summary));
    if (!has_layer() && !totals.kernels.empty())
      Say("the timeline has no queues, since it is not known when kernels ran. Add --device-time.");
    Say(SummaryLine(summary));
  }

  TraceEvents events_;
  std::map<IdInProcess, Queue> queues_;
};

}  // namespace

std::unique_ptr<View> MakeOpenClTimeline(const ViewOptions& options, Output& output) {
  return std::make_unique<ClTimeline>(options, output);
}

}  // namespace pmud
