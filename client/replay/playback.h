// What replay and diff share: recordings that are open, merged, and checked against the options.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/replay/reading/merged_header.h"
#include "client/replay/selection.h"

namespace pmud {

class Playback {
 public:
  // Nothing has been written yet when it fails.
  static Result<Playback> Open(const Options& options, const std::vector<std::string>& paths);

  // False if damage has left no header at all. Only ReportDamage may then be called.
  bool has_trace() const { return !intact_.empty(); }
  const pb::Header& header() const { return merged_.header; }
  // The user's, completed by what the recordings hold.
  const ViewOptions& view_options() const { return view_; }

  // With a progress bar, unless the view itself shows progress.
  Result<> PlayTo(TraceSink& view, Output& output);

  // Tells the user, and returns whether there was any.
  bool ReportDamage() const;

  const Recording& first() const { return *recordings_.front(); }

 private:
  std::vector<std::unique_ptr<Recording>> recordings_;
  std::vector<Recording*> intact_;
  MergedHeader merged_;
  ViewOptions view_;
  bool streams_ = false;
  Selection selection_;
};

}  // namespace pmud
