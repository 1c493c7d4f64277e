#include "client/opencl/views/base_view.h"

#include <algorithm>

#include "common/text.h"

namespace pmud {
namespace {

// Behind a command that has not ended.
constexpr size_t kMaxWaitingCalls = 250'000;

}  // namespace

void ClView::Begin() {
  tracker_.emplace(header(), options().dump_folder,
                   options().format.is_json() || options().format.name == "perfetto");
  for (int probe = 0; probe < header().probes_size(); ++probe) {
    const ClRole role = RoleOf(header().probes(probe).function());
    if (!IsShown(role)) Hide(probe);
    has_layer_ = has_layer_ || role == ClRole::kRan;
  }
}

void ClView::OnPassedOver(const Sample& sample) {
  const ClCall call = tracker_->Follow(sample);
  if (call.role != ClRole::kLookup) ++opencl_calls_;
  if (call.role != ClRole::kRan) {
    if (call.command != 0 && early_reports_.erase(CommandOf(call)) == 0)
      running_[CommandOf(call)] = nullptr;
    return;
  }
  const auto running = running_.extract(CommandOf(call));
  if (!running) {
    if (early_reports_.size() == kMaxWaitingCalls) early_reports_.erase(early_reports_.begin());
    early_reports_[CommandOf(call)] = call.device;
  } else if (Waiting* waiting = running.mapped()) {
    waiting->call.device = call.device;
    waiting->is_ready = true;
    ShowWhatIsReady(kMaxWaitingCalls);
  }
}

void ClView::Show(const Sample& sample) {
  Waiting& waiting = waiting_.emplace_back(Waiting{tracker_->Follow(sample), true});
  ClCall& call = waiting.call;
  if (call.role != ClRole::kLookup) ++opencl_calls_;
  if (shows_stacks()) call.stack = RenderedStack(*sample.stack);
  if (const auto early = early_reports_.extract(CommandOf(call))) {
    call.device = early.mapped();
  } else if (call.command != 0) {
    // After an exec the numbers begin again, and the commands from before will never end.
    if (Waiting* earlier = std::exchange(running_[CommandOf(call)], &waiting))
      earlier->is_ready = true;
    waiting.is_ready = false;
  }
  ShowWhatIsReady(kMaxWaitingCalls);
}

void ClView::ShowWhatIsReady(size_t most_waiting) {
  for (; !waiting_.empty() && (waiting_.front().is_ready || waiting_.size() > most_waiting);
       waiting_.pop_front()) {
    const auto& [call, is_ready] = waiting_.front();
    const auto running = is_ready ? running_.end() : running_.find(CommandOf(call));
    if (running != running_.end()) running_.erase(running);
    Add(call);
    ShowCall(call);
    output().FlushIfFull();
  }
}

void ClView::Add(const ClCall& call) {
  const bool is_launch = call.role == ClRole::kLaunch;
  const std::string name = is_launch ? call.kernel : std::string(call.function);
  Total& total = (is_launch ? kernels_ : functions_).try_emplace(name, Total{name}).first->second;
  ++total.count;
  total.failed += call.has_succeeded || !call.call.has_returned() ? 0 : 1;
  total.host_ns += call.call.duration_ns;
  if (call.bytes && call.has_succeeded) total.bytes = total.bytes.value_or(0) + *call.bytes;
  if (!call.device) return;
  ++total.timed;
  total.device_ns += call.device->duration_ns();
}

void ClView::TellWhatIsMissing(const Totals& totals, const pb::Summary* summary) {
  if (opencl_calls_ == 0 && header().probes_size() > 0) {
    OnNotice(fmt::format(
        "no OpenCL call was seen in {}. Add --follow if a child makes the calls, or --library if "
        "they go to another library.",
        header().probes(0).path()));
  }
  uint64_t untimed = 0;
  for (const Total& kernel : totals.kernels)
    untimed += kernel.count - kernel.failed - std::min(kernel.timed, kernel.count - kernel.failed);
  if (has_layer_ && untimed > 0) {
    OnNotice(totals.by_device
                 ? fmt::format("{} had not ended in time, and their device times are unknown.",
                               Counted(untimed, "kernel"))
                 : "no device time was reported. The kernels must end, and the command must keep "
                   "its OPENCL_LAYERS.");
  }
  if (kernels_.contains("")) {
    OnNotice(
        "some kernels' names are unknown: they were made before the trace began, or by "
        "clCreateKernelsInProgram on a driver that hides them.");
  }
  if (summary != nullptr && summary->lost() > 0)
    OnNotice("calls were lost, so a kernel may have the name of an earlier one with its handle.");
}

void ClView::End(const pb::Summary* summary) {
  ShowWhatIsReady(0);
  Totals totals;
  for (const auto& [name, total] : kernels_) totals.kernels.push_back(total);
  for (const auto& [name, total] : functions_) totals.functions.push_back(total);
  totals.by_device =
      std::ranges::any_of(totals.kernels, [](const Total& total) { return total.timed > 0; });
  for (const Total& total : totals.kernels) totals.kernels_ns += totals.SizeOf(total);
  std::ranges::stable_sort(totals.kernels, std::greater(),
                           [&](const Total& total) { return totals.SizeOf(total); });
  std::ranges::stable_sort(totals.functions, std::greater(), &Total::host_ns);
  if (output().Flush().ok()) TellWhatIsMissing(totals, summary);
  ShowTotals(totals, summary);
}

}  // namespace pmud
