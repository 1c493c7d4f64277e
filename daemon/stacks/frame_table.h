// Numbers each place in the code that a session's stacks have passed through, and keeps its unwind
// rule and its names. The kernel's walker and the encoder both refer to frames by these numbers.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/files/code_file.h"
#include "daemon/stacks/mappings/jit_names.h"
#include "daemon/symbols/symbolizer_client.h"
#include "proto/symbolizer.pb.h"
#include "trace/encoder.h"

namespace pmud {

struct CodeLocation {
  // Null for generated code, and where the file could not be opened.
  CodeFile* file = nullptr;
  // For those without a file: the mapping's name, from FrameTable::KeepPath, or null.
  const std::string* path = nullptr;
  // In the file or the named mapping; otherwise the address itself.
  uint64_t offset = 0;
  sym::CodePoint::Kind kind = sym::CodePoint::KIND_RETURN_ADDRESS;
  // For generated code: its process, and what the perf map called that address at the time.
  pid_t pid = 0;
  const JitNames::Function* generated = nullptr;

  bool operator==(const CodeLocation&) const = default;
};

class FrameTable final : public FrameSource {
 public:
  // Stacks that need a further frame are cut.
  static constexpr size_t kMaxFrames = 500'000;

  // A probe that was moved into a function still reports the function's first byte, and one in a
  // line or an inlined copy reports that.
  struct Site {
    uint32_t moved_by = 0;
    bool is_inside = false;
    uint32_t view = 0;
  };
  void NoteSite(const CodeFile& file, uint64_t offset, Site site);

  const std::string* KeepPath(const std::string& path) { return &*paths_.insert(path).first; }

  std::optional<uint32_t> Find(const CodeLocation& location) const;
  uint32_t size() const { return frames_.size(); }
  const CodeLocation& LocationOf(uint32_t number) const { return frames_[number].location; }
  bool full() const { return frames_.size() == kMaxFrames; }
  uint32_t Add(const CodeLocation& location, const sym::Rule& rule);
  const sym::Rule& RuleOf(uint32_t number) const { return *frames_[number].rule; }

  // Due before new frames are described. Frames that it cannot name keep their file and offset.
  bool has_unnamed() const { return named_ < frames_.size(); }
  Task<> NameNewFrames(SymbolizerClient& symbolizer);

  Frame Describe(uint32_t number) const override;

 private:
  struct Entry {
    CodeLocation location;
    const sym::Rule* rule;
    sym::Description description;
  };
  struct CodeLocationHash {
    size_t operator()(const CodeLocation& location) const;
  };

  Site SiteAt(const CodeLocation& location) const;
  static void NameGenerated(Entry& entry);

  std::deque<Entry> frames_;
  size_t named_ = 0;
  boost::unordered_flat_map<CodeLocation, uint32_t, CodeLocationHash> numbers_;
  std::map<std::string, sym::Rule> rules_;  // by their encoding, since few differ
  std::set<std::string> paths_;
  std::map<std::pair<uint64_t, uint64_t>, Site> sites_;  // by file id and offset
};

}  // namespace pmud
