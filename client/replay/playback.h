// What replay and diff share: recordings that are open, merged into one trace, and checked against
// the user's options.
//
//   PMUD_ASSIGN(Playback playback, Playback::Open(paths, options, ViewAtDetach));
//   if (playback.has_trace()) {
//     const auto view = MakeView(playback.view_options(), playback.header(), output);
//     PMUD_TRY(playback.PlayTo(*view, output));
//   }
//   playback.ReportDamage();
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/output/progress_bar.h"
#include "client/replay/playback_options.h"
#include "client/replay/reading/merged_header.h"
#include "client/replay/selection.h"

namespace pmud {

class Playback {
 public:
  // A recording of a detached stat has only totals, and only the command line in its header says
  // which. This module does not know the command line, so the caller lends it a parser.
  using ViewAtDetachParser = std::optional<ViewOptions> (*)(const std::vector<std::string>&);

  // Fails, before anything is written, if the options ask for something that the recordings lack.
  static Result<Playback> Open(const std::vector<std::string>& paths,
                               const PlaybackOptions& options, ViewAtDetachParser view_at_detach);
  // For a sink that takes every sample as it is.
  static Result<Playback> OpenWhole(const std::vector<std::string>& paths);

  // This is false if damage has left no header at all. There is then only the damage to report.
  bool has_trace() const { return !with_header_.empty(); }
  const pb::Header& header() const { return merged_.header; }
  // The user's options, completed by what the recordings hold.
  const ViewOptions& view_options() const { return view_; }

  // Shows a progress bar meanwhile, unless the view's own output shows the progress.
  Result<> PlayTo(TraceSink& view, Output& output);

  // Call these after PlayTo, which is what finds the damage.
  void ReportDamage() const;
  bool is_damaged() const;
  // Whether a recording of kubectl pmud lacks the hits of some node.
  bool has_failed_hosts() const;

  const Recording& first() const { return *recordings_.front(); }

 private:
  Result<> CompleteView(const SelectionOptions& selection, ViewAtDetachParser view_at_detach);
  void ShowProgress(ProgressBar& bar) const;

  std::vector<std::unique_ptr<Recording>> recordings_;
  std::vector<Recording*> with_header_;
  MergedHeader merged_;
  ViewOptions view_;
  // Whether the view writes as it goes, rather than at the end.
  bool shows_each_hit_ = false;
  Selection selection_;
};

}  // namespace pmud
