// What Placement::Repair found and did, so that the engine can tell the user.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace pmud {

// Files are given by their descriptors in the plan.
struct Repairs {
  // What was removed for good: the probes that went over --max-rate, and those in changed files.
  std::vector<uint32_t> over_rate_limit;
  std::vector<int> overwritten_files;
  bool has_probes_left = true;

  // The files whose probes were taken out for a writer, and those that have theirs back.
  std::vector<int> paused_files;
  std::vector<int> resumed_files;

  // Probes go quiet when the thread that they are attached to exits. They are then placed again in
  // every process, or on another thread of their own, unless the trace ends first.
  bool widened = false;
  bool moved = false;
  bool stayed_quiet = false;
  // How long they were quiet, if that is known.
  std::optional<uint64_t> gap_ns;

  // Why a new process could not be given its probes, if one could not.
  std::string new_process_error;

  // Takes what was removed out of the targets. It blocks, perhaps for minutes.
  std::function<void()> clean_up;

  // Whether some probes were out or quiet while their targets ran.
  bool missed_hits() const {
    return widened || moved || stayed_quiet || !paused_files.empty() || !overwritten_files.empty();
  }
};

}  // namespace pmud
