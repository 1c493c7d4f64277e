// The base of the OpenCL views. It joins each command to its device times, which come later, keeps
// the calls in their order, and adds them up.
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
  // Of one kernel's launches, or of the calls of another function.
  struct Total {
    std::string name;  // empty for the kernels whose names are unknown
    uint64_t count = 0;
    uint64_t failed = 0;
    uint64_t host_ns = 0;
    uint64_t timed = 0;  // those in device_ns
    uint64_t device_ns = 0;
    std::optional<uint64_t> bytes;
  };
  struct Totals {
    // The largest first.
    std::vector<Total> kernels;
    std::vector<Total> functions;
    // A kernel's share is of the device's time if there is any, and else of the host's.
    bool by_device = false;
    uint64_t kernels_ns = 0;

    uint64_t SizeOf(const Total& total) const {
      return by_device ? total.device_ns : total.host_ns;
    }
  };

  virtual void ShowCall(const ClCall& call) = 0;
  virtual void ShowTotals(const Totals& totals, const pb::Summary* summary) = 0;

  // Whether the trace was made with the layer.
  bool has_layer() const { return has_layer_; }

 private:
  struct Waiting {
    ClCall call;
    bool is_ready = false;
  };
  using Command = std::tuple<std::string_view, uint32_t, uint64_t>;  // host, pid and number

  void Begin() final;
  void Show(const Sample& sample) final;
  void End(const pb::Summary* summary) final;

  static Command CommandOf(const ClCall& call) {
    return {call.thread.host, call.thread.pid, call.command};
  }
  void ShowWhatIsReady(size_t most_waiting);
  void Add(const ClCall& call);
  void TellWhatIsMissing(const Totals& totals, const pb::Summary* summary);

  std::optional<ClTracker> tracker_;
  bool has_layer_ = false;
  std::deque<Waiting> waiting_;
  std::map<Command, Waiting*> running_;
  // A blocking call returns after its command has ended.
  std::map<Command, std::optional<DeviceTimes>> early_reports_;
  std::map<std::string, Total> kernels_;
  std::map<std::string, Total> functions_;
  uint64_t opencl_calls_ = 0;
};

}  // namespace pmud
