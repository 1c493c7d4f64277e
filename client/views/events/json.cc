// --format json: writes one JSON object for each hit, on a line of its own.
#include "client/views/events/event_views.h"
#include "client/views/parts/json_parts.h"
#include "client/views/view.h"
#include "client/views/why/why_json.h"

namespace pmud {
namespace {

class JsonView final : public View {
 public:
  using View::View;

 private:
  void Begin() override { writer_.emplace(header(), options().time_of_day); }

  std::string RenderThread(const Thread& thread) const override { return JsonThread(thread); }

  std::string RenderStack(const ShownStack& stack) const override { return JsonStack(stack); }

  void Show(const Sample& sample) override {
    std::string& out = output().buffer();
    writer_->BeginSample("sample", sample, RenderedThread(*sample.thread), out);
    if (header().has_why())
      why_writer_.Append("why", sample.why, WhySubjectOf(options(), header(), sample), out);
    if (shows_stacks()) out += RenderedStack(*sample.stack);
    out += "}\n";
  }

  void Forget() override { why_writer_.Forget(); }

  void End(const pb::Summary* summary) override {
    output().Write(JsonSummary(summary, samples(), cut_stacks()));
  }

  std::optional<SampleJsonWriter> writer_;
  WhyJsonWriter why_writer_;
};

}  // namespace

std::unique_ptr<View> MakeJsonView(const ViewOptions& options, Output& output) {
  return std::make_unique<JsonView>(options, output);
}

}  // namespace pmud
