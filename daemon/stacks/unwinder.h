// Walks the stacks that the kernel could not, and teaches it each rule on the way, so that the next
// hit through the same code needs no copy.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/engine/engine.h"
#include "daemon/stacks/frame_table.h"
#include "daemon/stacks/mappings/mapped_files.h"
#include "daemon/stacks/mappings/mapping_tracker.h"
#include "daemon/stacks/stack_walk.h"
#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

class Unwinder {
 public:
  Unwinder(SymbolizerClient& symbolizer, std::unique_ptr<MappingTracker> mappings,
           uint32_t max_stack)
      : symbolizer_(symbolizer),
        mappings_(std::move(mappings)),
        max_stack_(max_stack),
        files_(symbolizer.rights()),
        jit_names_(symbolizer.rights()) {}

  // Before the first walk. Without a pupil, every stack is copied.
  void TeachTo(HitSource& pupil) { pupil_ = &pupil; }

  // Reads a file's unwind rules now, because a hot probe copies stacks fast until they are known.
  Task<> Expect(std::shared_ptr<CodeFile> file, bool with_debug_info);

  // Appends the frames' numbers, innermost first.
  Task<pb::StackEnd> Walk(pid_t pid, uint64_t time_ns, const StackCopy& copy,
                          std::vector<uint32_t>& numbers);

  MappingTracker& mappings() { return *mappings_; }
  FrameTable& frames() { return frames_; }

  // What has gone wrong with files since the last call, for the user.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

 private:
  // The mapping of the frame before, which most frames share.
  struct Region {
    uint64_t start = 0;
    uint64_t end = 0;
    CodeLocation start_location;
  };

  std::optional<Region> FindRegion(pid_t pid, uint64_t time_ns, uint64_t address);
  Task<uint32_t> Learn(CodeLocation location);
  void Teach(const CodeLocation& location, uint32_t number);
  void TeachAgain(CodeFile& file);
  void NoteUnreadable(const std::string& path, std::string_view why);

  SymbolizerClient& symbolizer_;
  std::unique_ptr<MappingTracker> mappings_;
  HitSource* pupil_ = nullptr;
  const uint32_t max_stack_;
  MappedFiles files_;
  JitNames jit_names_;
  FrameTable frames_;
  std::set<std::string> unreadable_;
  std::vector<std::string> notices_;
};

}  // namespace pmud
