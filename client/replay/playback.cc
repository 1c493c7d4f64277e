#include "client/replay/playback.h"

#include <algorithm>

#include "client/progress_bar.h"
#include "client/replay/player.h"
#include "client/views/view.h"
#include "common/text.h"

namespace pmud {
namespace {

bool HasField(const pb::Header& header, std::string_view name) {
  return std::ranges::any_of(header.probes(), [name](const pb::Probe& probe) {
    return std::ranges::count(probe.fields(), name, &pb::Field::name) > 0;
  });
}

ViewOptions Completed(ViewOptions view, const MergedHeader& merged) {
  // A captured value may have this name too.
  view.by.host = !HasField(merged.header, "host") && std::erase(view.by.values, "host") > 0;
  view.by.host = view.by.host || (view.by.pid && merged.has_several_hosts);
  if (merged.header.has_returns()) view.slowest = view.slowest_or_default();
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
  self.view_ = Completed(options.view, self.merged_);
  self.streams_ = !options.view.totals && !options.replay.info;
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
