// The base of the OpenCL views.
//
// With --device-time, the layer reports when a command ran only once it has ended, which is usually
// long after the call that enqueued it. A view should show both on one line. So this holds each
// call back until its device times have come, keeps the calls in their order, and adds them up.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "client/opencl/calls/tracker.h"
#include "client/views/view.h"

namespace pmud {

class ClView : public View {
 public:
  using View::View;

  void OnPassedOver(const Sample& sample) final;
  Result<> status() const final { return tracker_ ? tracker_->status() : Ok{}; }

 protected:
  // The totals of one kernel's launches, or of the calls of a function that launches nothing.
  struct Total {
    // This is empty for the kernels whose names are unknown.
    std::string name;
    uint64_t count = 0;
    uint64_t failed = 0;
    uint64_t host_ns = 0;
    // How many have a device time, and the sum of those times.
    uint64_t timed = 0;
    uint64_t device_ns = 0;
    std::optional<uint64_t> bytes;
  };
  struct Totals {
    // Each list has the largest first.
    std::vector<Total> kernels;
    std::vector<Total> functions;
    // A kernel's share is of the device's time if there is any, and else of the host's.
    bool by_device = false;
    // The sum of all the kernels' sizes.
    uint64_t kernels_ns = 0;

    uint64_t SizeOf(const Total& total) const {
      return by_device ? total.device_ns : total.host_ns;
    }
  };

  // Whether the details of each call should be JSON members rather than text.
  virtual bool writes_json() const = 0;
  virtual void ShowCall(const ClCall& call) = 0;
  virtual void ShowTotals(const Totals& totals, const pb::Summary* summary) = 0;

  // Whether the trace was made with the layer.
  bool has_layer() const { return has_layer_; }

 private:
  struct Waiting {
    ClCall call;
    bool is_ready = false;
  };

  void Begin() final;
  void Show(const Sample& sample) final;
  void End(const pb::Summary* summary) final;

  static IdInProcess CommandOf(const ClCall& call) { return call.InItsProcess(call.command_id); }
  void OnDeviceReport(const ClCall& report);
  void ShowWhatIsReady(size_t most_waiting);
  void AddToTotals(const ClCall& call);
  Totals SortedTotals() const;
  void TellWhatIsMissing(const Totals& totals, const pb::Summary* summary);

  std::optional<ClTracker> tracker_;
  bool has_layer_ = false;
  // The calls that have not been shown yet, in order.
  std::deque<Waiting> waiting_;
  // The commands that the layer has yet to report on. The call is null if it is not to be shown.
  std::map<IdInProcess, Waiting*> running_;
  // The reports that came before their calls, as they do if a call blocks until its command ends.
  std::map<IdInProcess, std::optional<DeviceTimes>> early_reports_;
  std::map<std::string, Total> kernels_;
  std::map<std::string, Total> functions_;
  uint64_t opencl_calls_ = 0;
};

}  // namespace pmud
