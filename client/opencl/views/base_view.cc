#include "client/opencl/views/base_view.h"

#include <algorithm>

#include "common/text.h"

namespace pmud {
namespace {

// At most this many calls wait behind a command that has not ended. That one is then shown without
// its device times.
constexpr size_t kMaxWaitingCalls = 250'000;

}  // namespace

void ClView::Begin() {
  tracker_.emplace(header(), options().dump_folder, writes_json());
  for (int probe = 0; probe < header().probes_size(); ++probe) {
    const ClCallKind kind = KindOfCall(header().probes(probe).function());
    if (!IsShown(kind)) Hide(probe);
    if (kind == ClCallKind::kLayerRan) has_layer_ = true;
  }
}

// This gets the samples of the hidden probes, and those that a replay's selection has rejected.
void ClView::OnPassedOver(const Sample& sample) {
  const ClCall call = tracker_->Track(sample);
  if (call.kind != ClCallKind::kLookup) ++opencl_calls_;
  if (call.kind == ClCallKind::kLayerRan) {
    OnDeviceReport(call);
  } else if (call.command_id != 0) {
    // The report of a call that is not shown is dropped, whether it has come already or comes
    // later.
    const bool was_reported = early_reports_.erase(CommandOf(call)) > 0;
    if (!was_reported) running_[CommandOf(call)] = nullptr;
  }
}

void ClView::OnDeviceReport(const ClCall& report) {
  const auto running = running_.find(CommandOf(report));
  if (running == running_.end()) {
    if (early_reports_.size() == kMaxWaitingCalls) early_reports_.erase(early_reports_.begin());
    early_reports_[CommandOf(report)] = report.device;
    return;
  }
  Waiting* waiting = running->second;
  running_.erase(running);
  if (waiting == nullptr) return;
  waiting->call.device = report.device;
  waiting->is_ready = true;
  ShowWhatIsReady(kMaxWaitingCalls);
}

void ClView::Show(const Sample& sample) {
  Waiting& waiting =
      waiting_.emplace_back(Waiting{.call = tracker_->Track(sample), .is_ready = true});
  ClCall& call = waiting.call;
  if (call.kind != ClCallKind::kLookup) ++opencl_calls_;
  if (shows_stacks()) call.stack = RenderedStack(*sample.stack);
  const auto early_report = early_reports_.find(CommandOf(call));
  if (early_report != early_reports_.end()) {
    call.device = early_report->second;
    early_reports_.erase(early_report);
  } else if (call.command_id != 0) {
    Waiting*& running = running_[CommandOf(call)];
    // After an exec the ids begin again, and the commands from before it will never end.
    if (running != nullptr) running->is_ready = true;
    running = &waiting;
    waiting.is_ready = false;
  }
  ShowWhatIsReady(kMaxWaitingCalls);
}

// Shows calls from the front of the queue while they are ready, or while too many are waiting.
void ClView::ShowWhatIsReady(size_t most_waiting) {
  while (!waiting_.empty()) {
    const Waiting& first = waiting_.front();
    if (!first.is_ready) {
      if (waiting_.size() <= most_waiting) return;
      running_.erase(CommandOf(first.call));
    }
    AddToTotals(first.call);
    ShowCall(first.call);
    output().FlushIfFull();
    waiting_.pop_front();
  }
}

void ClView::AddToTotals(const ClCall& call) {
  const bool is_launch = call.kind == ClCallKind::kLaunch;
  const std::string name = is_launch ? call.kernel : std::string(call.function);
  Total& total = is_launch ? kernels_[name] : functions_[name];
  if (total.count == 0) total.name = name;
  ++total.count;
  if (call.call.has_returned() && !call.has_succeeded) ++total.failed;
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
  for (const Total& kernel : totals.kernels) {
    const uint64_t launched = kernel.count - kernel.failed;
    if (launched > kernel.timed) untimed += launched - kernel.timed;
  }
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

ClView::Totals ClView::SortedTotals() const {
  Totals totals;
  for (const auto& [name, total] : kernels_) totals.kernels.push_back(total);
  for (const auto& [name, total] : functions_) totals.functions.push_back(total);
  totals.by_device =
      std::ranges::any_of(totals.kernels, [](const Total& total) { return total.timed > 0; });
  for (const Total& total : totals.kernels) totals.kernels_ns += totals.SizeOf(total);
  std::ranges::stable_sort(totals.kernels, std::greater(),
                           [&](const Total& total) { return totals.SizeOf(total); });
  std::ranges::stable_sort(totals.functions, std::greater(), &Total::host_ns);
  return totals;
}

void ClView::End(const pb::Summary* summary) {
  ShowWhatIsReady(/*most_waiting=*/0);
  const Totals totals = SortedTotals();
  // The notices go to stderr, and should come after the calls.
  const Result<> flushed = output().Flush();
  if (flushed.ok()) TellWhatIsMissing(totals, summary);
  ShowTotals(totals, summary);
}

}  // namespace pmud
