// The base of every way to show a trace. A view cannot tell a live trace from a replay.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/output/output.h"
#include "client/views/parts/measures.h"
#include "client/views/parts/shown_stack.h"
#include "client/views/view_options.h"
#include "trace/model.h"

namespace pmud {

// Remembers something for each stack or thread of a trace, so that it is worked out once.
template <typename T>
class ById {
 public:
  template <typename Make>
  const T& Get(uint32_t id, Make make) {
    if (id >= values_.size()) values_.resize(id + 1);
    if (!values_[id]) values_[id] = make();
    return *values_[id];
  }
  void Clear() { values_.clear(); }

 private:
  std::vector<std::optional<T>> values_;
};

class View : public TraceSink {
 public:
  View(const ViewOptions& options, Output& output) : options_(options), output_(output) {}

  void OnHeader(const pb::Header& header) final;
  void OnSample(const Sample& sample) final;
  void OnNotice(std::string_view notice) override { Say(notice); }
  void OnSummary(const pb::Summary& summary) final;
  void OnCutShort() final { End(nullptr); }
  void OnReset() final;

  // In a live trace: the totals up to now have come.
  virtual void Tick() {}

  // A failure of its own, apart from its output's.
  virtual Result<> status() const { return Ok{}; }

 protected:
  virtual void Begin() {}
  virtual void Show(const Sample& sample) = 0;
  // Without a summary if the trace was cut short.
  virtual void End(const pb::Summary* summary) = 0;

  // What this view prints for a stack, and for a thread. They are asked once for each.
  virtual std::string RenderStack(const ShownStack& /*stack*/) const { return {}; }
  virtual std::string RenderThread(const Thread& /*thread*/) const { return {}; }
  // Ids are about to be used again.
  virtual void Forget() {}

  // The probe's samples go to OnPassedOver, and are no hits.
  void Hide(uint32_t probe) { probes_[probe].is_hidden = true; }

  const std::string& RenderedStack(const Stack& stack);
  const std::string& RenderedThread(const Thread& thread);
  ShownStack Shown(const Stack& stack) const { return ShowStack(stack, max_stack_, no_inline_); }

  const ViewOptions& options() const { return options_; }
  Output& output() const { return output_; }
  const pb::Header& header() const { return header_; }
  const std::vector<Ratio>& ratios() const { return ratios_; }
  // The first probe with the same names: the copies of a function are shown as one.
  uint32_t FirstCopyOf(uint32_t probe) const { return probes_[probe].first_copy; }
  bool shows_stacks() const { return max_stack_ > 0; }
  uint64_t samples() const { return samples_; }
  // Unset if cuts are beside the point, as they are for totals by caller.
  std::optional<uint64_t> cut_stacks() const;

  // "libc:malloc"
  std::string ProbeName(uint32_t probe) const;

  std::string SummaryLine(const pb::Summary* summary) const;

 private:
  void NoteOverhead(const Sample& sample);
  void WarnOfOverhead() const;

  const ViewOptions options_;
  Output& output_;
  pb::Header header_;
  std::vector<Ratio> ratios_;
  struct ProbeNotes {
    uint32_t first_copy = 0;
    bool is_hidden = false;
    // The calls that were mostly overhead, less those that were not.
    int64_t overhead_votes = 0;
  };
  std::vector<ProbeNotes> probes_;
  uint64_t hidden_ = 0;
  uint32_t max_stack_ = 0;
  bool no_inline_ = false;
  uint64_t samples_ = 0;
  uint64_t cut_stacks_ = 0;
  ById<bool> is_cut_;
  ById<std::string> stacks_;
  size_t stack_bytes_ = 0;
  ById<std::string> threads_;
};

// "12 hits, 12 samples, 0 lost, 0 cut stacks", and advice. Without a summary, only the samples.
std::string SummaryText(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks);

}  // namespace pmud
