// Which samples of a recording the user wants, and how they are to be shown.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/views/parts/time_of_day.h"
#include "client/views/view_options.h"

namespace pmud {

// A time in a recording.
struct Moment {
  uint64_t ns = 0;
  // Whether it is on the samples' clock, rather than counted from the recording's start.
  bool is_absolute = false;
  // If this is set, it stands in place of the other two.
  std::optional<TimeOfDay> time_of_day;
};

// A field that is empty, unset or 0 leaves no sample out.
struct SelectionOptions {
  std::string filter;
  std::vector<std::string> under;
  uint64_t slower_than_ns = 0;
  std::vector<pid_t> pids;
  std::vector<std::string> process_names;
  std::optional<Moment> from;
  std::optional<Moment> to;
  // This counts from `from`, and stands in place of `to`.
  uint64_t duration_ns = 0;
  // Whether samples are shown at the pace at which they were recorded.
  bool realtime = false;
};

struct PlaybackOptions {
  SelectionOptions selection;
  ViewOptions view;
};

}  // namespace pmud
