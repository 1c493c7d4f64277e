// Which samples of a recording -p selects.
//
// A name means each process that had that name when the trace began with it as a target. For any
// other process the recording knows only its threads' names, so a name also means each such thread.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/replay/playback_options.h"
#include "trace/model.h"

namespace pmud {

class ProcessSelection {
 public:
  ProcessSelection() = default;
  ProcessSelection(const SelectionOptions& options, const pb::Header& header);

  bool is_everything() const { return choices_.empty(); }
  // Whether the thread is selected. It notes which of the pids and names have had a sample.
  bool Admit(const Thread& thread);

  bool has_admitted_any() const;
  // Returns a notice for each pid and name that has had no sample.
  std::vector<std::string> NoticesOfUnseen() const;

 private:
  // One value of -p.
  struct Choice {
    std::string description;
    bool was_seen = false;
  };

  std::vector<Choice> choices_;
  // Each leads to an index into choices_.
  std::multimap<uint32_t, size_t> by_pid_;
  std::multimap<std::string, size_t> by_comm_;
};

}  // namespace pmud
