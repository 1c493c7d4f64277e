// Puts Python's frames among the native frames of a stack.
//
// Each run of the interpreter's loop has an anchor, which is an address in that run's native frame.
// So a run's place is exact even in a stripped file, where parts of the loop have no name. Its
// frames go just inside that native frame, since they are what the loop was running.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pmud {

// What a native frame has to do with Python.
enum class PythonRole : uint8_t { kNone, kInInterpreter, kInLoop };

struct PythonRun {
  uint64_t anchor = 0;  // How far it is above the stack pointer of the hit.
  // Its frames in PythonStack::frames end here, and begin where those of the run before end.
  uint32_t frames_end = 0;
  bool is_cut = false;
};

struct PythonStack {
  std::vector<uint32_t> frames;  // The innermost comes first.
  std::vector<PythonRun> runs;
  // For each native frame, how far its stack pointer is above that of the hit.
  std::vector<uint64_t> starts;
};

class PythonPlacement {
 public:
  struct Native {
    std::span<const uint32_t> frames;
    std::span<const PythonRole> roles;
    // Without one for each frame, no run can be placed.
    std::span<const uint64_t> starts;
  };
  struct Outcome {
    // `merged` ends after a run that has further frames.
    bool is_cut = false;
    // A frame of the loop has no run, so `unknown_frame` stands for its Python frames.
    bool lacks_run = false;
  };

  Outcome Merge(const Native& native, const PythonStack& python, uint32_t unknown_frame,
                std::vector<uint32_t>& merged);

 private:
  void FindRunOfEachFrame(const Native& native, const PythonStack& python);

  // These are kept only to save allocations.
  std::vector<std::pair<uint64_t, uint32_t>> frames_by_start_;
  std::vector<const PythonRun*> run_of_frame_;
};

}  // namespace pmud
