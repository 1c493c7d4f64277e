// What an engine hands to a session, in the same form whichever way it was taken.
//
// An event points into the engine's buffer and owns nothing, so passing one on allocates nothing
// and copies no stack. Unless a member says otherwise, it is valid only until the sink returns.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "abi/hits.h"
#include "abi/python.h"
#include "abi/stacks.h"
#include "abi/values.h"
#include "daemon/stacks/stack_copy.h"
#include "trace/plain_samples.h"

namespace pmud {

// A thread's name. It ends with a NUL unless it fills the array.
using Comm = std::array<char, PMUD_COMM_BYTES>;

// When and where a hit happened. For a whole call, this describes its entry.
struct HitHeader {
  uint64_t time_ns = 0;  // by CLOCK_MONOTONIC
  uint64_t pc = 0;
  uint32_t probe = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t cpu = 0;
  // The low half of the id of the thread's cgroup, or 0.
  uint32_t cgroup = 0;
  Comm comm{};
};

// A stack comes in one of three forms: walked by the engine, copied for the session to walk, or
// only as the id of a stack that came earlier. A whole call always has the last.
struct HitStack {
  // If this is not 0, later calls and groups of the same engine may refer to the stack by it. An
  // odd id lasts for the whole trace, and an even one serves a single call.
  uint64_t id = 0;

  // The frame numbers from the uploaded rules, innermost first, and why the walk ended.
  std::span<const uint32_t> frames;
  pmud_stack_end end = PMUD_STACK_UNFINISHED;

  // The sink pauses after an event that has a copy. The copy must stay valid until the next Drain.
  const StackCopy* copy = nullptr;

  // The id of its Python frames, or 0. See abi/python.h.
  uint64_t python_id = 0;
  // Only for the definition of a copied stack: that id comes later, by EventSink::OnPythonFrames.
  bool python_comes_later = false;

  // Sets `frames` and `python_id` from the list of an engine's walk.
  void SetWalkedFrames(std::span<const uint32_t> numbers) {
    python_id = pmud_python_stack_id(numbers.data(), numbers.size());
    frames = numbers.first(numbers.size() - (python_id != 0 ? PMUD_PYTHON_TAIL : 0));
  }

  bool is_only_id() const { return id != 0 && end == PMUD_STACK_UNFINISHED && copy == nullptr; }
};

struct CallEnd {
  pmud_ended how = PMUD_ENDED_RETURN;
  // For a call that was still under way, this is its age, or 0 if that is unknown.
  uint64_t duration_ns = 0;
  // What the probes added to the duration: how many uprobes the thread hit, how many of those the
  // kernel had to single-step, and how many hooks of patches it ran.
  uint64_t traps = 0;
  uint64_t single_steps = 0;
  uint64_t hooks = 0;
  // The probe of the innermost enclosing call that a tail jump took off the stack.
  std::optional<uint32_t> tail_caller;
  // The address of the goroutine that made the call, or 0.
  uint64_t goroutine = 0;
  // Only for --why: whether the scheduler's events for its thread tell the whole of it.
  pmud_watched watched = PMUD_WATCHED_WHOLLY;
};

// One hit of a probe, or one whole call if the trace has returns.
struct Hit {
  HitHeader header;
  HitStack stack;
  // One for each of Instrumentation::counters. Any may be PMUD_UNKNOWN_COUNT.
  std::span<const __u64> counts;

  // Null unless the trace captures values. It has only HitSettings::kept_registers of them.
  const pmud_values* values = nullptr;
  // The bytes of strings, buffers and arrays, by their value's index. The sink may move them away.
  std::span<std::string> blobs;

  // Null unless this is a whole call.
  const CallEnd* call_end = nullptr;
};

class EventSink {
 public:
  enum class Next { kKeepReading, kPause };

  virtual ~EventSink() = default;

  // The event is consumed, whatever these return.
  virtual Next OnHit(const Hit& hit) = 0;
  // Says which stack an id stands for. This is not a hit, and is not counted as one.
  virtual Next OnStackDefinition(const HitHeader& header, const HitStack& stack) = 0;

  // A piece comes before any event that refers to it. Its count has been checked.
  virtual void OnPythonPiece(const pmud_python_piece& /*piece*/) {}
  // Completes a stack that was defined with python_comes_later.
  virtual void OnPythonFrames(uint64_t /*stack_id*/, uint64_t /*python_id*/) {}

  // An engine may pass on up to this many plain hits of one cgroup at once, which is quicker than
  // OnHit. While it is 0, the next hit must go to OnHit.
  virtual size_t room_for_plain_hits(uint32_t /*cgroup*/) const { return 0; }
  virtual void OnPlainHits(PlainSamples /*hits*/, uint32_t /*cgroup*/) {}
};

}  // namespace pmud
