// What the user asks of a live trace.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/targets/target_options.h"
#include "client/views/view_options.h"
#include "proto/trace.pb.h"

namespace pmud {

// Where to put probes, and what each of them reads.
struct SpecOptions {
  // Each is FILE:WHERE.
  std::vector<std::string> specs;
  // Each is as it was typed after -a.
  std::vector<std::string> captures;
  bool all_args = false;
  std::string filter;
  bool uretprobe = false;
  std::string until;
  std::vector<std::string> under;
  // Whether the request has a key, so that --until pairs across threads.
  bool pairs_by_key = false;
};

// Whether the SPEC names USDT markers rather than functions.
inline bool IsMarkerSpec(const std::string& spec) {
  return spec.starts_with("usdt:") || spec.find(":usdt:") != std::string::npos;
}

// The settings that hold for the whole session. They go to the daemon as they are, so TraceRequest
// in proto/control.proto describes each. A number that is 0 is off, or at the daemon's default.
struct RequestOptions {
  pb::Engine engine = pb::ENGINE_UPROBE;
  bool returns = false;
  std::string key;
  std::string until_key;
  uint64_t slower_than_ns = 0;
  std::vector<std::string> events;
  bool default_events = false;
  uint64_t max_value_bytes = 0;
  uint64_t duration_ns = 0;
  uint64_t buffer_bytes = 0;
  uint32_t sample_every = 0;
  uint64_t max_rate = 0;
  bool detach = false;
  uint64_t backlog_bytes = 0;
  std::vector<std::string> invocation;
  // This names the command that chose the probes, and is empty if the user chose them.
  std::string subject;
  bool progress = false;
};

struct LiveOptions {
  // It is empty if the user named none.
  std::string socket;
  TargetOptions targets;
  RequestOptions request;
  // The view decides how many frames the kernel takes, and whether it adds the hits up.
  ViewOptions view;
};

struct FlightRecorderOptions {
  // The length of the window. The flight recorder is off if this is 0.
  uint64_t last_ns = 0;
  uint64_t max_bytes = uint64_t{256} << 20;
  std::string trigger;
};

}  // namespace pmud
