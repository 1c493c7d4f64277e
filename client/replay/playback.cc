#include "client/replay/playback.h"

#include <algorithm>

#include "client/formats/analyses.h"
#include "client/formats/check_view.h"
#include "client/replay/kept_totals.h"
#include "client/replay/reading/player.h"
#include "common/os/fd.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// Returns the name of an option that was given and that needs single hits, or null if there is
// none.
const char* OptionThatNeedsHits(const SelectionOptions& selection, const ViewOptions& view,
                                const ViewOptions& kept) {
  if (!selection.filter.empty()) return "--if";
  if (!selection.under.empty()) return "--under";
  if (selection.slower_than_ns > 0) return "--slower-than";
  if (selection.from || selection.to) return "--from and --to";
  if (selection.duration_ns > 0) return "-d";
  if (view.interval_ns > 0) return "-i";
  if (view.max_samples) return "-n";
  if (selection.realtime) return "--realtime";
  const bool selects_processes = !selection.pids.empty() || !selection.process_names.empty();
  if (selects_processes && !kept.by.pid && !kept.by.tid) return "-p";
  return nullptr;
}

// An analysis relates the samples of one trace to each other, and reports only at the end.
Result<> CheckAnalysisIsAlone(const std::vector<Recording*>& recordings,
                              const SelectionOptions& selection) {
  for (const Recording* recording : recordings) {
    const std::string& subject = recording->header()->subject();
    if (!IsAnalysis(subject) || (recordings.size() == 1 && !selection.realtime)) continue;
    return Error{fmt::format("{} is a trace of pmuclient {}. Replay it {}.", recording->name(),
                             subject, selection.realtime ? "without --realtime" : "by itself"),
                 kWrongUsage};
  }
  return Ok{};
}

}  // namespace

Result<Playback> Playback::OpenWhole(const std::vector<std::string>& paths) {
  AllowManyDescriptors();
  Playback self;
  for (const std::string& path : paths) {
    PMUD_ASSIGN(std::unique_ptr<Recording> recording, Recording::Open(path));
    if (recording->header()) self.with_header_.push_back(recording.get());
    self.recordings_.push_back(std::move(recording));
  }
  if (self.has_trace()) self.merged_ = MergeHeaders(self.with_header_);
  return self;
}

Result<Playback> Playback::Open(const std::vector<std::string>& paths,
                                const PlaybackOptions& options, ViewAtDetachParser view_at_detach) {
  PMUD_ASSIGN(Playback self, OpenWhole(paths));
  if (!self.has_trace()) return self;
  PMUD_TRY(CheckAnalysisIsAlone(self.with_header_, options.selection));
  self.view_ = options.view;
  PMUD_TRY(self.CompleteView(options.selection, view_at_detach));
  self.shows_each_hit_ = !self.view_.totals;
  PMUD_TRY(CheckView(self.view_, self.header()));
  PMUD_ASSIGN(self.selection_,
              Selection::Bind(options.selection, options.view.max_samples, self.header()));
  self.view_.replayed = self.selection_.range();
  const std::vector<std::string>& under = options.selection.under;
  // A recording that was made with the same --under has nothing more to leave out.
  if (!under.empty() && !std::ranges::equal(under, self.header().under())) {
    PMUD_ASSIGN(UnderFilter filter, UnderFilter::Bind(under, self.header(), paths));
    self.selection_.KeepOnly(std::move(filter));
  }
  return self;
}

Result<> Playback::CompleteView(const SelectionOptions& selection,
                                ViewAtDetachParser view_at_detach) {
  ResolveThreadKeys(header(), view_.by);
  bool all_have_each_hit = true;
  for (const Recording* recording : with_header_) {
    const auto& invocation = recording->header()->origin().invocation();
    const std::optional<ViewOptions> kept = view_at_detach({invocation.begin(), invocation.end()});
    // With -n the kernel adds nothing up, even for stat.
    const bool has_only_totals = kept && kept->totals && !kept->max_samples;
    if (!has_only_totals) continue;
    all_have_each_hit = false;
    PMUD_TRY(FitToKeptTotals(*kept, view_));
    const char* option = OptionThatNeedsHits(selection, view_, *kept);
    if (option != nullptr) {
      return Error{fmt::format("{} has only totals, so it has no use for {}. Record each hit.",
                               recording->name(), option),
                   kWrongUsage};
    }
  }
  // The same pid on two hosts means two processes.
  if ((view_.by.pid || view_.by.tid) && merged_.has_several_hosts) view_.by.host = true;
  if (header().has_returns() && all_have_each_hit) view_.slowest = view_.slowest_or_default();
  return Ok{};
}

void Playback::ShowProgress(ProgressBar& bar) const {
  uint64_t done = 0;
  uint64_t total = 0;
  for (const Recording* recording : with_header_) {
    done += recording->bytes_read();
    total += recording->bytes();
  }
  bar.Show(done, total);
}

Result<> Playback::PlayTo(TraceSink& view, Output& output) {
  const size_t count = with_header_.size();
  ProgressBar bar(count == 1 ? with_header_[0]->name() : Counted(count, "recording"));
  // If hits go into a pipe, a pager or a filter may be writing them to the terminal.
  const bool shows_bar = !shows_each_hit_ || output.is_file();
  const auto before_read = [&] {
    if (shows_bar) ShowProgress(bar);
    return output.Flush();
  };
  PMUD_TRY(Play(with_header_, merged_, selection_.InFrontOf(view, output), before_read));
  return output.Flush();
}

void Playback::ReportDamage() const {
  for (const auto& recording : recordings_) {
    for (const std::string& line : recording->DamageReport()) Say(line);
  }
}

bool Playback::is_damaged() const {
  return std::ranges::any_of(recordings_, &Recording::is_damaged);
}

bool Playback::has_failed_hosts() const {
  return std::ranges::any_of(with_header_, [](const Recording* recording) {
    return recording->summary() && !recording->summary()->failed_hosts().empty();
  });
}

}  // namespace pmud
