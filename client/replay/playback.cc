#include "client/replay/playback.h"

#include <algorithm>

#include "client/formats/check_view.h"
#include "client/output/progress_bar.h"
#include "client/replay/kept_totals.h"
#include "client/replay/reading/player.h"
#include "client/views/view.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// Null if none was given.
const char* GivenSelection(const Options& options, const ViewOptions& kept) {
  if (!options.filter.empty()) return "--if";
  if (options.slower_than_ns > 0) return "--slower-than";
  if (options.replay.from || options.replay.to) return "--from and --to";
  if (options.duration_ns > 0) return "-d";
  if (options.view.max_samples) return "-n";
  if (options.replay.realtime) return "--realtime";
  return !options.pids.empty() && !kept.by.pid ? "-p" : nullptr;
}

Result<ViewOptions> CompletedView(const Options& options, const std::vector<Recording*>& recordings,
                                  const MergedHeader& merged) {
  ViewOptions view = options.view;
  if (options.replay.info) return view;
  ResolveHostKey(merged.header, view.by);
  bool has_each_hit = true;
  for (const Recording* recording : recordings) {
    // With -n, the kernel adds nothing up.
    const std::optional<ViewOptions> kept = ViewAtDetach(*recording->header());
    if (!kept || !kept->totals || kept->max_samples) continue;
    has_each_hit = false;
    PMUD_TRY(FitToKeptTotals(*kept, view));
    if (const char* selection = GivenSelection(options, *kept)) {
      return Error{fmt::format("{} has only totals, so it has no use for {}. Record each hit.",
                               recording->name(), selection),
                   kWrongUsage};
    }
  }
  view.by.host = view.by.host || (view.by.pid && merged.has_several_hosts);
  if (merged.header.has_returns() && has_each_hit) view.slowest = view.slowest_or_default();
  return view;
}

}  // namespace

Result<Playback> Playback::Open(const Options& options, const std::vector<std::string>& paths) {
  AllowManyDescriptors();
  Playback self;
  for (const std::string& path : paths) {
    PMUD_ASSIGN(std::unique_ptr<Recording> recording, Recording::Open(path));
    if (recording->header()) self.intact_.push_back(recording.get());
    self.recordings_.push_back(std::move(recording));
  }
  if (!self.has_trace()) return self;
  self.merged_ = MergeHeaders(self.intact_);
  PMUD_ASSIGN(self.view_, CompletedView(options, self.intact_, self.merged_));
  self.streams_ = !self.view_.totals && !options.replay.info;
  PMUD_TRY(CheckView(self.view_, self.header()));
  PMUD_ASSIGN(self.selection_, Selection::Bind(options, self.header()));
  return self;
}

Result<> Playback::PlayTo(TraceSink& view, Output& output) {
  ProgressBar bar(intact_.size() == 1 ? intact_[0]->name() : Counted(intact_.size(), "recording"));
  // A pager or a filter may be writing to the terminal too.
  const bool shows_bar = !streams_ || output.is_file();
  PMUD_TRY(Play(intact_, merged_, selection_.Before(view, output), [&] {
    uint64_t done = 0;
    uint64_t total = 0;
    for (const Recording* recording : intact_) {
      done += recording->bytes_read();
      total += recording->bytes();
    }
    if (shows_bar) bar.Show(done, total);
    return output.Flush();
  }));
  return output.Flush();
}

bool Playback::ReportDamage() const {
  for (const auto& recording : recordings_) {
    for (const std::string& line : recording->DamageReport()) Say(line);
  }
  return std::ranges::any_of(recordings_, &Recording::is_damaged);
}

}  // namespace pmud
