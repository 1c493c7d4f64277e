// The base class of every output format. A view receives the samples of a trace and writes them to
// an Output. It cannot tell a live trace from a replay, so each format works for both.
//
// View does what all formats share: it applies -n, --max-stack and --no-inline, counts samples and
// cut stacks for the summary, and caches the text of stacks and threads.
//
// docs/design.md says how to add a format. The smallest view is this:
//
//   class TimesView final : public View {
//    public:
//     using View::View;
//
//    private:
//     void Show(const Sample& sample) override {
//       output().Write(fmt::format("{},{}\n", sample.time_ns, Printable(ProbeName(sample.probe))));
//     }
//     void End(const pb::Summary* summary) override { Say(SummaryLine(summary)); }
//   };
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/output/output.h"
#include "client/views/by_id.h"
#include "client/views/parts/measures.h"
#include "client/views/parts/shown_stack.h"
#include "client/views/view_options.h"
#include "trace/model.h"

namespace pmud {

// How far a live trace has come.
struct TickReport {
  uint64_t time_ns = 0;
  uint64_t lost = 0;
};

// What a view that takes keys is waiting for, beside the trace.
struct ViewNeeds {
  std::vector<int> fds;
  int timeout_ms = -1;  // There is no limit if it is negative.
  bool wants_stop = false;
};

class View : public TraceSink {
 public:
  // `output` must outlive the view.
  View(const ViewOptions& options, Output& output) : options_(options), output_(output) {}

  void OnHeader(const pb::Header& header) final;
  void OnSample(const Sample& sample) final;
  void OnNotice(std::string_view notice) override { SayOnce(notice); }
  void OnSummary(const pb::Summary& summary) final;
  void OnCutShort() final { End(nullptr); }
  void OnReset() final;

  // In a live trace with an interval, this is called each time the totals up to now have arrived.
  virtual void Tick(const TickReport& /*tick*/) {}
  // In a live trace, this is called before each wait, even after the summary.
  virtual ViewNeeds Attend() { return {}; }

  // Reports a failure of the view itself. The Output reports its own.
  virtual Result<> status() const { return Ok{}; }

 protected:
  // What a format implements. Begin is called once header() is known, Show for each sample, and End
  // last. End's summary is null if the trace was cut short.
  virtual void Begin() {}
  virtual void Show(const Sample& sample) = 0;
  virtual void End(const pb::Summary* summary) = 0;

  // A format that prints stacks or threads renders them here. It then calls RenderedStack and
  // RenderedThread, which cache the results.
  virtual std::string RenderStack(const ShownStack& /*stack*/) const { return {}; }
  virtual std::string RenderThread(const Thread& /*thread*/) const { return {}; }
  // A format that keeps stacks, threads or their ids drops them here, as they are about to go away.
  virtual void Forget() {}

  // What a format can use.
  const std::string& RenderedStack(const Stack& stack);
  const std::string& RenderedThread(const Thread& thread);
  HiddenFrames hidden_frames() const { return hidden_frames_; }
  ShownStack Shown(const Stack& stack) const {
    return ShowStack(stack, max_stack_, hidden_frames_);
  }

  // Sends the probe's samples to OnPassedOver instead of Show, and leaves them out of the summary.
  void Hide(uint32_t probe) { probes_[probe].is_hidden = true; }

  const ViewOptions& options() const { return options_; }
  Output& output() const { return output_; }
  const pb::Header& header() const { return header_; }
  const std::vector<Ratio>& ratios() const { return ratios_; }
  bool shows_stacks() const { return max_stack_ > 0; }
  // How many hits have been shown so far.
  uint64_t samples() const { return samples_; }
  // How many of them had a stack that was cut. It is unset if that does not matter, as for totals
  // by caller.
  std::optional<uint64_t> cut_stacks() const;

  // The compiler's copies of a function are separate probes, but are shown as one. This returns the
  // first probe with the same name and path.
  uint32_t FirstCopyOf(uint32_t probe) const { return probes_[probe].first_copy; }
  // Returns a name such as "libc:malloc".
  std::string ProbeName(uint32_t probe) const;
  // Returns as much of that name as a table needs.
  const std::string& ShortName(uint32_t probe) const;

  std::string SummaryLine(const pb::Summary* summary) const;

 private:
  struct ProbeState {
    uint32_t first_copy = 0;
    bool is_hidden = false;
    // The number of calls whose duration was mostly overhead, minus the number of other calls.
    int64_t overhead_balance = 0;
  };

  bool IsCut(const Stack& stack);
  void NoteOverhead(const Sample& sample);
  void WarnOfOverhead() const;

  const ViewOptions options_;
  Output& output_;
  pb::Header header_;
  std::vector<Ratio> ratios_;
  std::vector<ProbeState> probes_;
  mutable std::vector<std::string> short_names_;  // They are made when first needed.
  uint64_t hidden_ = 0;                           // The hits of hidden probes.
  uint32_t max_stack_ = 0;
  HiddenFrames hidden_frames_;
  uint64_t samples_ = 0;
  uint64_t cut_stacks_ = 0;
  ById<bool> is_cut_;
  ById<std::string> stacks_;
  size_t stack_bytes_ = 0;
  ById<std::string> threads_;
};

// Returns a line such as "12 hits, 12 samples, 0 lost, 0 cut stacks", followed by any advice.
// `summary` is null if the trace was cut short. A view that needs each hit gets no advice to take
// fewer.
std::string SummaryText(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks, bool needs_each_hit = false);

}  // namespace pmud
