// Walks the stacks that an engine could only copy, because it lacked an unwind rule. The Unwinder
// asks the symbolizer for each rule that it needs, and uploads it to the engines, so the next hit
// through the same code needs no copy.
//
//   unwinder.UploadRulesTo(*engine.rule_cache());
//   pb::StackEnd end = co_await unwinder.Walk(pid, time_ns, copy, frame_numbers, starts);
//   co_await unwinder.frames().NameNewFrames(symbolizer);
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "daemon/stacks/frame_table.h"
#include "daemon/stacks/mappings/jit_names.h"
#include "daemon/stacks/mappings/mapped_files.h"
#include "daemon/stacks/mappings/mapping_tracker.h"
#include "daemon/stacks/python_frames.h"
#include "daemon/stacks/rule_cache.h"
#include "daemon/stacks/runtime_checks.h"
#include "daemon/stacks/stack_walk.h"
#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

class Unwinder {
 public:
  Unwinder(SymbolizerClient& symbolizer, std::unique_ptr<MappingTracker> mappings,
           uint32_t max_stack, bool takes_python)
      : symbolizer_(symbolizer),
        mappings_(std::move(mappings)),
        max_stack_(max_stack),
        takes_python_(takes_python),
        files_(symbolizer.rights()),
        jit_names_(symbolizer.rights()),
        python_(frames_, python_files_, max_stack),
        runtime_checks_(*mappings_, jit_names_, symbolizer.rights(), notices_) {}

  // Call this before the first walk. An engine whose cache is not given here copies every stack.
  void UploadRulesTo(RuleCache& cache) { caches_.push_back({&cache}); }

  // Has the symbolizer read a file's unwind rules now, so that the first walks do not wait for
  // that.
  Task<> Preload(std::shared_ptr<CodeFile> file, bool with_debug_info);
  // Looks at the files with Python's name that have been mapped since the last call.
  Task<> LookForNewPythons();

  struct WalkOptions {
    uint32_t max_stack = 0;
    // If not, the thread may have been interrupted at any instruction.
    bool is_at_probe = true;
    // If this is set, it gets how far each frame's stack pointer is above that of the first.
    std::vector<uint64_t>* starts = nullptr;
  };

  // These append the numbers that the stack's frames have in frames(), innermost first. The first
  // is for the stack of a hit.
  Task<pb::StackEnd> Walk(pid_t pid, uint64_t time_ns, const StackCopy& copy,
                          std::vector<uint32_t>& numbers, std::vector<uint64_t>& starts) {
    return Walk(pid, time_ns, copy, numbers, {.max_stack = max_stack_, .starts = &starts});
  }
  Task<pb::StackEnd> Walk(pid_t pid, uint64_t time_ns, const StackCopy& copy,
                          std::vector<uint32_t>& numbers, WalkOptions options);

  MappingTracker& mappings() { return *mappings_; }
  MappedFiles& files() { return files_; }
  FrameTable& frames() { return frames_; }
  PythonFiles& python_files() { return python_files_; }
  PythonFrames& python() { return python_; }
  bool has_python() const { return !python_files_.empty(); }

  // Returns what has gone wrong with files since the last call, for the user.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

 private:
  // A mapping of code. A walk keeps that of the frame before, since most frames share it.
  struct Region {
    uint64_t start = 0;
    uint64_t end = 0;
    CodeLocation start_location;

    bool Contains(uint64_t address) const { return address >= start && address < end; }
  };

  struct Cache {
    RuleCache* rules = nullptr;
    std::map<const CodeFile*, uint64_t> file_versions;
  };

  std::optional<Region> FindRegion(pid_t pid, uint64_t time_ns, uint64_t address);
  Task<uint32_t> AddFrame(CodeLocation location);
  uint32_t FrameOfV8Builtin(RuntimeChecks::Moment moment, const StackWalk& walk, uint32_t number);
  void UploadRule(uint32_t number);
  static std::optional<uint64_t> FileVersionIn(Cache& cache, const CodeFile& file);
  void UploadAgainIfTouched(CodeFile& file);
  void NoteUnreadable(const std::string& path, std::string_view why);

  SymbolizerClient& symbolizer_;
  std::unique_ptr<MappingTracker> mappings_;
  const uint32_t max_stack_;
  const bool takes_python_;
  MappedFiles files_;
  JitNames jit_names_;
  FrameTable frames_;
  PythonFiles python_files_;
  PythonFrames python_;
  std::vector<Cache> caches_;
  std::set<std::string> unreadable_paths_;
  std::vector<std::string> notices_;
  RuntimeChecks runtime_checks_;
};

}  // namespace pmud
