#include "daemon/stacks/python/placement.h"

#include <algorithm>

namespace pmud {

// The starts are in order, except where a signal handler has a stack of its own.
void PythonPlacement::FindRunOfEachFrame(const Native& native, const PythonStack& python) {
  const size_t count = native.frames.size();
  run_of_frame_.assign(count, nullptr);
  if (native.starts.size() != count) return;
  frames_by_start_.clear();
  for (uint32_t i = 0; i < count; ++i) {
    if (native.roles[i] != PythonRole::kNone) frames_by_start_.emplace_back(native.starts[i], i);
  }
  if (!std::ranges::is_sorted(frames_by_start_)) std::ranges::sort(frames_by_start_);

  for (const PythonRun& run : python.runs) {
    const auto above =
        std::ranges::upper_bound(frames_by_start_, std::pair(run.anchor, UINT32_MAX));
    if (above == frames_by_start_.begin()) continue;
    const auto [start, frame] = *std::prev(above);
    // Where the last frame ends is not known. If it is the loop's, the next run must be its own.
    const bool holds_anchor = frame + 1 < count
                                  ? run.anchor - start < native.starts[frame + 1] - start
                                  : native.roles[frame] == PythonRole::kInLoop;
    if (holds_anchor && run_of_frame_[frame] == nullptr) run_of_frame_[frame] = &run;
  }
}

PythonPlacement::Outcome PythonPlacement::Merge(const Native& native, const PythonStack& python,
                                                uint32_t unknown_frame,
                                                std::vector<uint32_t>& merged) {
  FindRunOfEachFrame(native, python);
  Outcome outcome;
  merged.clear();
  for (size_t i = 0; i < native.frames.size(); ++i) {
    // A stack begins with its probe, even if that is in the loop itself.
    if (i == 0) merged.push_back(native.frames[i]);
    if (const PythonRun* run = run_of_frame_[i]) {
      const uint32_t first = run == python.runs.data() ? 0 : (run - 1)->frames_end;
      merged.insert(merged.end(), python.frames.begin() + first,
                    python.frames.begin() + run->frames_end);
      outcome.is_cut = run->is_cut;
      if (outcome.is_cut) break;
    } else if (i > 0 && native.roles[i] == PythonRole::kInLoop) {
      merged.push_back(unknown_frame);
      outcome.lacks_run = true;
    }
    if (i > 0) merged.push_back(native.frames[i]);
  }
  return outcome;
}

}  // namespace pmud
