// Stands before a view, and applies to a replay what a live trace leaves to the kernel: --if,
// --slower-than, -p and the time range. What it rejects is no hit. It also keeps --realtime's pace.
#pragma once

#include <map>
#include <optional>

#include "client/cli/command_options.h"
#include "client/filter/sample_filter.h"
#include "client/output/output.h"

namespace pmud {

class Selection final : public TraceSink {
 public:
  static Result<Selection> Bind(const Options& options, const pb::Header& header);

  // Returns the sink to play to. `output` is the view's, and is flushed before each wait.
  TraceSink& Before(TraceSink& view, Output& output);

  void OnHeader(const pb::Header& header) override { view_->OnHeader(header); }
  void OnNotice(std::string_view notice) override { view_->OnNotice(notice); }
  void OnReset() override { view_->OnReset(); }
  void OnSample(const Sample& sample) override;
  void OnSummary(const pb::Summary& summary) override;
  void OnCutShort() override;

 private:
  bool Passes(const Sample& sample);
  void KeepPace(const Sample& sample);
  void TellWhatWasMissed();

  TraceSink* view_ = nullptr;
  Output* output_ = nullptr;
  std::optional<SampleFilter> filter_;
  std::map<uint32_t, bool> was_pid_seen_;
  uint64_t slower_than_ns_ = 0;
  uint64_t from_ns_ = 0;
  uint64_t to_ns_ = UINT64_MAX;
  bool is_paced_ = false;
  std::optional<uint64_t> max_samples_;
  // From the samples' clock to ours.
  std::optional<uint64_t> pace_shift_ns_;

  uint64_t passed_ = 0;
  uint64_t rejected_ = 0;
  uint64_t in_range_ = 0;
  uint64_t not_timed_ = 0;
};

}  // namespace pmud
