// Each hit, as one JSON object a line.
#include "client/views/json_parts.h"
#include "client/views/view.h"

namespace pmud {
namespace {

class JsonView final : public View {
 public:
  using View::View;

 private:
  void Begin() override {
    for (const pb::Probe& probe : header().probes()) probes_.push_back(JsonProbe(probe));
    counters_ = JsonCounterNames(header());
  }

  std::string RenderThread(const Thread& thread) const override {
    return fmt::format(R"("pid":{},"tid":{},"comm":{})", thread.pid, thread.tid,
                       JsonString(thread.comm));
  }

  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  void Show(const Sample& sample) override {
    std::string& out = output().buffer();
    fmt::format_to(std::back_inserter(out), R"({{"type":"sample","time_ns":{},{},"cpu":{}{})",
                   sample.time_ns, RenderedThread(*sample.thread), sample.cpu,
                   probes_[sample.probe]);
    AppendJsonCounters(counters_, sample.counters, out);
    if (shows_stacks()) out += RenderedStack(*sample.stack);
    out += "}\n";
  }

  void End(const pb::Summary* summary) override {
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }

  std::vector<std::string> probes_;
  std::vector<std::string> counters_;
};

}  // namespace

std::unique_ptr<View> MakeJsonView(const ViewOptions& options, Output& output) {
  return std::make_unique<JsonView>(options, output);
}

}  // namespace pmud
