// The JSON view of an OpenCL trace. It writes an object for each OpenCL call, and then one for each
// kernel's and each function's totals.
#include "client/opencl/views/base_view.h"
#include "client/opencl/views/opencl_views.h"
#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/time_of_day.h"

namespace pmud {
namespace {

class ClJson final : public ClView {
 public:
  using ClView::ClView;

 private:
  bool writes_json() const override { return true; }
  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  void ShowCall(const ClCall& call) override {
    if (options().totals) return;
    std::string& line = output().buffer();
    line.append(R"({"type":"opencl","call":)")
        .append(JsonString(call.function))
        .append(call.details);
    DetailWriter details(/*is_json=*/true, line);
    details.Number("time_ns", call.time_ns);
    if (options().time_of_day) details.Text("time_of_day", TimestampText(header(), call.time_ns));
    line += JsonThread(call.thread);
    details.Number("duration_ns",
                   call.call.has_returned() ? std::optional(call.call.duration_ns) : std::nullopt);
    if (!call.call.has_returned())
      line += fmt::format(R"(,"ended":"{}")", EndingName(call.call.ending)) + JsonAge(call.call);
    const std::optional<DeviceTimes>& device = call.device;
    const bool runs_on_device =
        call.kind == ClCallKind::kLaunch || call.kind == ClCallKind::kTransfer;
    if (device) {
      line += fmt::format(R"(,"device_ns":{},"device":)"
                          R"({{"queued_ns":{},"submitted_ns":{},"start_ns":{},"end_ns":{}}})",
                          device->duration_ns(), device->queued_ns, device->submitted_ns,
                          device->start_ns, device->end_ns);
    } else if (has_layer() && runs_on_device) {
      line += R"(,"device_ns":null)";
    }
    line.append(call.stack).append("}\n");
  }

  void AddFailuresAndTimes(const Total& total, JsonBuilder& json) const {
    json.Key("failed").Number(total.failed);
    json.Key("host_ns").Number(total.host_ns);
    if (!has_layer()) return;
    json.Key("device_ns").Number(total.timed > 0 ? std::optional(total.device_ns) : std::nullopt);
    json.Key("timed").Number(total.timed);
  }

  std::string KernelLine(const Total& total, const Totals& totals) const {
    JsonBuilder json;
    json.BeginObject();
    json.Key("type").Text("opencl_kernel");
    json.Key("kernel").TextOrNull(total.name);
    json.Key("launches").Number(total.count);
    AddFailuresAndTimes(total, json);
    json.Key("share");
    if (totals.kernels_ns > 0) {
      const double share =
          static_cast<double>(totals.SizeOf(total)) / static_cast<double>(totals.kernels_ns);
      json.Raw(fmt::format("{:.4g}", share));
    } else {
      json.Null();
    }
    return json.EndObject().Line();
  }

  std::string FunctionLine(const Total& total) const {
    JsonBuilder json;
    json.BeginObject();
    json.Key("type").Text("opencl_function");
    json.Key("function").TextOrNull(total.name);
    json.Key("calls").Number(total.count);
    AddFailuresAndTimes(total, json);
    json.Key("bytes").Number(total.bytes);
    return json.EndObject().Line();
  }

  void ShowTotals(const Totals& totals, const pb::Summary* summary) override {
    for (const Total& total : totals.kernels) output().Write(KernelLine(total, totals));
    for (const Total& total : totals.functions) output().Write(FunctionLine(total));
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }
};

}  // namespace

std::unique_ptr<View> MakeOpenClJson(const ViewOptions& options, Output& output) {
  return std::make_unique<ClJson>(options, output);
}

}  // namespace pmud
