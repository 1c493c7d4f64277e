// Knows which processes run the JVM or Node, and with which options.
//
// Their stacks can be walked and named only if they were started with certain flags. A stack may be
// walked after its process has gone, so the options are read as soon as the runtime is mapped.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>

#include "common/os/process.h"
#include "daemon/access/rights.h"
#include "daemon/stacks/mappings/mapping_history.h"

namespace pmud {

struct Runtime {
  enum class Kind { kJvm, kNode };

  Kind kind = Kind::kJvm;
  uint64_t address = 0;  // Of its mapping.
  // A time by the wall clock at which it had written no perf map yet, or 0.
  uint64_t started_ns = 0;

  uint64_t read_ns = 0;  // When the options were read.
  // It is false if the process exited too soon. The flags below are then false too.
  bool has_known_options = false;
  bool preserves_frame_pointer = false;  // -XX:+PreserveFramePointer
  bool dumps_map_at_exit = false;        // -XX:+DumpPerfMapAtExit
  bool writes_map = false;               // --perf-basic-prof
  bool has_native_frames = false;        // --interpreted-frames-native-stack
};

class Runtimes {
 public:
  // `mapped_ns` is when the mapping was made, if that is known.
  void NoteMapping(pid_t pid, const Mapping& mapping, std::optional<uint64_t> mapped_ns);

  // Returns null if the process ran neither at that time. The pointer is valid until the next
  // change.
  const Runtime* Find(const MappingHistory& history, pid_t pid, uint64_t time_ns) const;

  // Forgets the processes that the history has forgotten.
  void KeepOnlyThoseOf(const MappingHistory& history);

 private:
  std::map<pid_t, Runtime> by_pid_;
};

// A JVM may also get options from a file, or from the program that embeds it. This looks for
// -XX:+PreserveFramePointer among those that a running JVM publishes for jps.
bool PublishesPreservedFramePointer(pid_t pid, const Rights& rights);

}  // namespace pmud
