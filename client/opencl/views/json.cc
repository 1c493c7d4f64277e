// An object for each OpenCL call, and then one for each kernel's and each function's totals.
#include "client/opencl/views/base_view.h"
#include "client/opencl/views/opencl_views.h"
#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

class ClJson final : public ClView {
 public:
  using ClView::ClView;

 private:
  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  void ShowCall(const ClCall& call) override {
    if (options().totals) return;
    std::string& line = output().buffer();
    line.append(R"({"type":"opencl","call":)")
        .append(JsonString(call.function))
        .append(call.details);
    Details details(true, line);
    details.Number("time_ns", call.time_ns);
    line += JsonThread(call.thread);
    details.Number("duration_ns",
                   call.call.has_returned() ? std::optional(call.call.duration_ns) : std::nullopt);
    if (!call.call.has_returned())
      line += fmt::format(R"(,"ended":"{}")", EndingName(call.call.ending)) + JsonAge(call.call);
    if (const std::optional<DeviceTimes>& device = call.device) {
      line += fmt::format(
          R"(,"device_ns":{},"device":{{"queued_ns":{},"submitted_ns":{},"start_ns":{},"end_ns":{}}})",
          device->duration_ns(), device->queued_ns, device->submitted_ns, device->start_ns,
          device->end_ns);
    } else if (has_layer() && (call.role == ClRole::kLaunch || call.role == ClRole::kTransfer)) {
      line += R"(,"device_ns":null)";
    }
    line.append(call.stack).append("}\n");
  }

  std::string Members(const Total& total) const {
    std::string members = fmt::format(R"("failed":{},"host_ns":{})", total.failed, total.host_ns);
    if (!has_layer()) return members;
    return members + fmt::format(R"(,"device_ns":{},"timed":{})",
                                 total.timed > 0 ? std::to_string(total.device_ns) : "null",
                                 total.timed);
  }

  void ShowTotals(const Totals& totals, const pb::Summary* summary) override {
    for (const Total& total : totals.kernels) {
      const double share =
          static_cast<double>(totals.SizeOf(total)) / static_cast<double>(totals.kernels_ns);
      output().Write(
          fmt::format(R"({{"type":"opencl_kernel","kernel":{},"launches":{},{},"share":{}}})"
                      "\n",
                      JsonString(total.name), total.count, Members(total),
                      totals.kernels_ns > 0 ? fmt::format("{:.4g}", share) : "null"));
    }
    for (const Total& total : totals.functions) {
      output().Write(fmt::format(
          R"({{"type":"opencl_function","function":{},"calls":{},{},"bytes":{}}})"
          "\n",
          JsonString(total.name), total.count, Members(total), JsonNumber(total.bytes)));
    }
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }
};

}  // namespace

std::unique_ptr<View> MakeOpenClJson(const ViewOptions& options, Output& output) {
  return std::make_unique<ClJson>(options, output);
}

}  // namespace pmud
