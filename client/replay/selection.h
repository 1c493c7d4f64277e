// In a live trace, the kernel leaves out the hits that fail --if, --under, --slower-than or -p. A
// Selection does the same for a replay, and applies the time range too. It stands in front of the
// view, and what it rejects does not count as a hit. It also keeps the pace of --realtime.
#pragma once

#include <optional>

#include "client/filter/sample_filter.h"
#include "client/output/output.h"
#include "client/replay/playback_options.h"
#include "client/replay/process_selection.h"
#include "client/replay/under/under_filter.h"

namespace pmud {

class Selection final : public TraceSink {
 public:
  // `max_samples` is the view's limit, after which there is no more need to keep the pace.
  static Result<Selection> Bind(const SelectionOptions& options,
                                std::optional<uint64_t> max_samples, const pb::Header& header);

  void KeepOnly(UnderFilter under) { under_ = std::move(under); }

  // Returns the sink to play to, which is the view itself if there is nothing to select. `output`
  // is the view's, and is flushed before each wait.
  TraceSink& InFrontOf(TraceSink& view, Output& output);

  // Without --from, this begins at the start of the recording.
  const TimeRange& range() const { return range_; }

  void OnHeader(const pb::Header& header) override { view_->OnHeader(header); }
  void OnNotice(std::string_view notice) override { view_->OnNotice(notice); }
  void OnProgress(const pb::Progress& progress) override { view_->OnProgress(progress); }
  void OnReset() override;
  void OnSample(const Sample& sample) override;
  void OnSummary(const pb::Summary& summary) override;
  void OnCutShort() override;

 private:
  // This also counts what TellWhatWasMissed reports.
  bool Admit(const Sample& sample);
  void KeepPace(const Sample& sample);
  void TellWhatWasMissed();

  TraceSink* view_ = nullptr;
  Output* output_ = nullptr;
  std::optional<SampleFilter> filter_;
  std::optional<UnderFilter> under_;
  ProcessSelection processes_;
  uint64_t slower_than_ns_ = 0;
  TimeRange range_;
  uint64_t from_ns_ = 0;  // It is 0 without --from.
  bool is_paced_ = false;
  std::optional<uint64_t> max_samples_;
  // What must be added to a time on the samples' clock to get the time on ours.
  std::optional<uint64_t> pace_shift_ns_;

  uint64_t passed_ = 0;
  uint64_t rejected_ = 0;
  // The samples that passed -p and the time range.
  uint64_t in_range_ = 0;
  // The calls that --slower-than rejected because their duration is unknown.
  uint64_t not_timed_ = 0;
};

}  // namespace pmud
