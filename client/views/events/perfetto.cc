// --format perfetto: writes a timeline. Each call is a slice on its thread's track, each plain hit
// is an instant, and each counter has a track of its own.
#include "client/views/events/event_views.h"
#include "client/views/events/trace_events.h"
#include "client/views/events/wait_slices.h"
#include "client/views/parts/json_parts.h"
#include "client/views/view.h"
#include "client/views/why/headline.h"

namespace pmud {
namespace {

class PerfettoView final : public View {
 public:
  PerfettoView(const ViewOptions& options, Output& output)
      : View(options, output), events_(output), waits_(events_) {}

 private:
  void Begin() override {
    writer_.emplace(header());
    for (const pb::Probe& probe : header().probes()) {
      const bool is_whole_function = probe.where().empty() && !probe.function().empty();
      names_.push_back(JsonString(is_whole_function ? probe.function() : NameOf(probe)));
    }
    for (const std::string& counter : header().counters())
      counters_.push_back(JsonString(counter.empty() ? "?" : counter));
  }

  std::string RenderStack(const ShownStack& stack) const override { return JsonStackLine(stack); }

  void Show(const Sample& sample) override {
    TraceEvents::Track& track = events_.TrackOf(*sample.thread);
    const std::string& name = names_[sample.probe];
    std::string args;
    writer_->AppendValues(sample, args);
    if (shows_stacks()) args += RenderedStack(*sample.stack);
    if (sample.why != nullptr) {
      const WhySubject subject = WhySubjectOf(options(), header(), sample);
      args += R"(,"why":)" + JsonString(Headline(*sample.why, subject));
    }

    if (header().has_returns()) {
      events_.AddCall(track, name, sample.time_ns, sample.call, args);
    } else {
      events_.Instant(track, name, sample.time_ns, args);
    }
    if (sample.why != nullptr) waits_.Add(sample, WhyStacks(options(), header()));
    for (size_t i = 0; i < counters_.size(); ++i) {
      if (sample.counters[i])
        events_.Counter(track, counters_[i], sample.end_ns(), *sample.counters[i]);
    }
  }

  void End(const pb::Summary* summary) override {
    events_.Finish(SummaryLine(summary));
    Say(SummaryLine(summary));
  }

  TraceEvents events_;
  WaitSlices waits_;
  std::optional<SampleJsonWriter> writer_;
  // The names of the probes and of the counters, as JSON.
  std::vector<std::string> names_;
  std::vector<std::string> counters_;
};

}  // namespace

std::unique_ptr<View> MakePerfettoView(const ViewOptions& options, Output& output) {
  return std::make_unique<PerfettoView>(options, output);
}

}  // namespace pmud
