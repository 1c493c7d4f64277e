// Gives the typed words their meaning: "5s" becomes nanoseconds, "a,b" a list, and "json" a format.
#pragma once

#include <optional>
#include <string>

#include "client/cli/syntax/arguments.h"
#include "client/live/live_options.h"
#include "client/replay/playback_options.h"
#include "common/result.h"

namespace pmud {

// The groups of options of all the commands together, so that they can be checked against each
// other. This struct does not leave client/cli: each command gets only its own groups.
struct OptionValues {
  std::string socket;
  std::string output;
  uint64_t session = 0;
  TargetOptions targets;
  SpecOptions specs;
  RequestOptions request;
  ViewOptions view;
  FlightRecorderOptions flight_recorder;
  std::optional<Moment> from;
  std::optional<Moment> to;
};

// Fails at the first operand or value that is missing, malformed or out of range.
Result<OptionValues> ReadOptionValues(const Arguments& arguments);

}  // namespace pmud
