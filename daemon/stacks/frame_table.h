// Gives a number to each code location that a session's stacks pass through, and keeps its unwind
// rule and its names.
//
// A hot probe sees the same few return addresses millions of times. With this table, the symbolizer
// is asked about each only once, and a stack is just a list of small numbers: the kernel's walker
// produces those numbers, and the trace encoder consumes them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <compare>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/files/code_file.h"
#include "daemon/stacks/mappings/jit_names.h"
#include "daemon/symbols/symbolizer_client.h"
#include "proto/symbolizer.pb.h"
#include "trace/encoder.h"

namespace pmud {

// A point in some code. Where there is a file, this is the same for every process that maps it.
struct CodeLocation {
  // Null for generated code, and if the file could not be opened.
  CodeFile* file = nullptr;
  // Without a file, this may have the mapping's name, from FrameTable::KeepPath.
  const std::string* path = nullptr;
  // The offset in the file or the named mapping. For generated code, it is the address itself.
  uint64_t offset = 0;
  sym::CodePoint::Kind kind = sym::CodePoint::KIND_RETURN_ADDRESS;
  // Only for generated code: its process, and the function that the perf map had there at the time.
  pid_t pid = 0;
  const JitNames::Function* generated = nullptr;

  bool operator==(const CodeLocation&) const = default;
};

class FrameTable final : public FrameSource {
 public:
  // Once the table has this many, a stack is cut at its first new frame.
  static constexpr size_t kMaxFrames = 500'000;

  // How to name the innermost frame of a probe's stacks. A probe that was moved into its function
  // is still shown at the function's first byte, and one on a line or an inlined copy is shown as
  // that. The fields are as in sym::CodePoint.
  struct Site {
    uint64_t offset = 0;
    bool is_inside = false;
    uint32_t view = 0;

    bool operator==(const Site&) const = default;
  };
  // Says that the probe's stacks may begin at `offset`. This must come before any frame is added.
  void NoteSite(uint32_t probe, const CodeFile& file, uint64_t offset, Site site);

  // Probes that share an instruction, such as those of a function and of one of its lines, begin
  // their stacks with the same frame. This returns the frame that shows it as `probe` would have
  // it.
  uint32_t FirstFrameOf(uint32_t probe, uint32_t number) {
    return sharing_probes_.empty() ? number : OwnFrameOf(probe, number);
  }

  // Returns a copy that lives as long as the table. Equal paths get the same pointer.
  const std::string* KeepPath(const std::string& path) { return &*paths_.insert(path).first; }

  uint32_t size() const { return frames_.size(); }
  bool full() const { return frames_.size() >= kMaxFrames; }

  // These two return the frame's number.
  std::optional<uint32_t> Find(const CodeLocation& location) const;
  uint32_t Add(const CodeLocation& location, const sym::Rule& rule);

  // A Python frame has no location and no rule. It is unknown until it is named, with text that
  // outlives the table's use.
  uint32_t AddPythonFrame();
  void NamePythonFrame(uint32_t number, Location source) { python_frames_[number] = source; }

  const CodeLocation& LocationOf(uint32_t number) const { return frames_[number].location; }
  const sym::Rule& RuleOf(uint32_t number) const { return *frames_[number].rule; }

  // New frames must be named before they are described. A frame for which no name is found is
  // described by its file and offset.
  bool has_unnamed() const { return named_count_ < frames_.size(); }
  Task<> NameNewFrames(SymbolizerClient& symbolizer);

  Frame Describe(uint32_t number) const override;

 private:
  struct Entry {
    CodeLocation location;
    const sym::Rule* rule;
    Site site;
    sym::Description description;
  };
  struct CodeLocationHash {
    size_t operator()(const CodeLocation& location) const;
  };
  struct SiteKey {
    uint64_t file_id = 0;
    uint64_t offset = 0;
    auto operator<=>(const SiteKey&) const = default;
  };
  // A probe with an instruction that `sites_` names in another probe's way.
  struct SharingProbe {
    Site site;
    // For each frame that its stacks have begun with, the one that stands for it.
    std::map<uint32_t, uint32_t> own_frames;
  };

  Site SiteAt(const CodeLocation& location) const;
  uint32_t OwnFrameOf(uint32_t probe, uint32_t number);
  static sym::Question DescribeQuestion(std::span<Entry* const> entries);
  static Task<> NameFramesOfFile(CodeFile& file, std::span<Entry* const> entries,
                                 SymbolizerClient& symbolizer);
  static void NameGenerated(Entry& entry);

  std::deque<Entry> frames_;  // By number. A deque, so that adding moves no entry.
  size_t named_count_ = 0;
  boost::unordered_flat_map<CodeLocation, uint32_t, CodeLocationHash> numbers_;
  // Few rules differ, so each is stored once. The key is its serialized form.
  std::map<std::string, sym::Rule> rules_;
  std::set<std::string> paths_;
  std::map<SiteKey, Site> sites_;
  boost::unordered_flat_map<uint32_t, SharingProbe> sharing_probes_;
  boost::unordered_flat_map<uint32_t, Location> python_frames_;
};

}  // namespace pmud
