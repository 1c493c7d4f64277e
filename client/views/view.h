// The base of every way to show a trace. A view cannot tell a live trace from a replay.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/options.h"
#include "client/output.h"
#include "client/views/measures.h"
#include "client/views/shown_stack.h"
#include "common/trace/model.h"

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
  void OnReset() final;

  // In a live trace: the totals up to now have come.
  virtual void Tick() {}

  // For a recording that was cut short, whose totals are unknown.
  void EndWithoutSummary() { End(nullptr); }

 protected:
  virtual void Begin() {}
  virtual void Show(const Sample& sample) = 0;
  virtual void End(const pb::Summary* summary) = 0;

  // What this view prints for a stack, and for a thread. They are asked once for each.
  virtual std::string RenderStack(const ShownStack& /*stack*/) const { return {}; }
  virtual std::string RenderThread(const Thread& /*thread*/) const { return {}; }
  // Ids are about to be used again.
  virtual void Forget() {}

  const std::string& RenderedStack(const Stack& stack);
  const std::string& RenderedThread(const Thread& thread);
  ShownStack Shown(const Stack& stack) const { return ShowStack(stack, max_stack_, no_inline_); }

  const ViewOptions& options() const { return options_; }
  Output& output() const { return output_; }
  const pb::Header& header() const { return header_; }
  const std::vector<Ratio>& ratios() const { return ratios_; }
  // The first probe with the same names: the copies of a function are shown as one.
  uint32_t FirstCopyOf(uint32_t probe) const { return first_copies_[probe]; }
  bool shows_stacks() const { return max_stack_ > 0; }
  uint64_t samples() const { return samples_; }
  // Unset if cuts are beside the point, as they are for totals by caller.
  std::optional<uint64_t> cut_stacks() const;

  // "libc:malloc"
  std::string ProbeName(uint32_t probe) const;

  // "12 hits, 12 samples, 0 lost, 0 cut stacks"
  std::string SummaryLine(const pb::Summary* summary) const;

 private:
  void NoteOverhead(const Sample& sample);
  void WarnOfOverhead() const;

  const ViewOptions options_;
  Output& output_;
  pb::Header header_;
  std::vector<Ratio> ratios_;
  std::vector<uint32_t> first_copies_;
  // By probe: the calls that were mostly overhead, less those that were not.
  std::vector<int64_t> overhead_votes_;
  uint32_t max_stack_ = 0;
  bool no_inline_ = false;
  uint64_t samples_ = 0;
  uint64_t cut_stacks_ = 0;
  ById<bool> is_cut_;
  ById<std::string> stacks_;
  size_t stack_bytes_ = 0;
  ById<std::string> threads_;
};

std::unique_ptr<View> MakeView(const ViewOptions& options, Output& output);

// One for each view's file.
std::unique_ptr<View> MakeTextView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeJsonView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakePerfView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeFoldedView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeStatTextView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeTopView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeStatJsonView(const ViewOptions& options, Output& output);

}  // namespace pmud
