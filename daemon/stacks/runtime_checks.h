// Says which flag is missing when the stacks of a JVM or of Node are cut or lack names, and keeps a
// walk from skipping frames of a JVM that has no frame pointers.
//
// Each notice is given when a stack first shows the need, so a flag that makes no difference to the
// trace is not asked for.
#pragma once

#include <fmt/core.h>
#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/stacks/mappings/jit_names.h"
#include "daemon/stacks/mappings/mapping_tracker.h"
#include "daemon/stacks/stack_walk.h"

namespace pmud {

class RuntimeChecks {
 public:
  // The process and the time of a stack.
  struct Moment {
    pid_t pid = 0;
    uint64_t time_ns = 0;
  };

  // Notices are appended to `notices`.
  RuntimeChecks(const MappingTracker& mappings, const JitNames& names, Rights rights,
                std::vector<std::string>& notices)
      : mappings_(mappings), names_(names), rights_(std::move(rights)), notices_(notices) {}

  // A perf map from before this time of the wall clock is that of an earlier process. It may be 0.
  uint64_t StartOf(Moment moment) const;

  // For these two, the process's perf map must have been read up to that moment.
  void NoteV8Frame(Moment moment);
  void NoteUnnamedGeneratedFrame(Moment moment);

  // For a walk that is at a frame of generated code, or of one of V8's built-in functions.
  bool MayFollowFramePointer(Moment moment, StackWalk& walk);

 private:
  enum class Lack { kV8Flag, kFramePointer, kJvmMap, kNewerJvmMap };

  const Runtime* RuntimeAt(Moment moment) const {
    return mappings_.runtimes().Find(mappings_.history(), moment.pid, moment.time_ns);
  }
  bool PreservesFramePointer(pid_t pid, const Runtime& jvm);
  bool HasOwnFramePointer(Moment moment, StackWalk& walk) const;
  bool HasCodeForInterpretedFunction(Moment moment) const;
  bool IsDue(Lack lack, pid_t pid) const;
  void Say(Lack lack, pid_t pid, std::string notice);

  const MappingTracker& mappings_;
  const JitNames& names_;
  const Rights rights_;
  std::vector<std::string>& notices_;

  std::map<Lack, std::set<pid_t>> told_of_;
  std::set<pid_t> checked_v8_processes_;
  // What each JVM publishes, by its pid and the address of its library.
  std::map<std::pair<pid_t, uint64_t>, bool> publishes_frame_pointer_;
};

}  // namespace pmud
