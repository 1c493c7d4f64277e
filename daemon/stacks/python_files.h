// Knows which of a session's files hold CPython, and tells the engines of them.
//
// An engine takes Python frames only for an interpreter that it has been told of. So each file is
// looked at as early as can be: those that the client expects before the probes are placed, one
// with Python's name once it is mapped, and any other once a stack has passed through it.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "abi/python.h"
#include "daemon/stacks/frame_table.h"
#include "daemon/stacks/python/placement.h"
#include "daemon/stacks/rule_cache.h"
#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

class PythonFiles {
 public:
  // Call this for each engine before it is attached.
  void UploadTo(RuleCache& cache);
  // The file must outlive this object. It is looked at only once.
  Task<> LookAt(CodeFile& file, SymbolizerClient& symbolizer);
  // A file that was touched has the same content, but engines may know it by a new version.
  void UploadAgain(const CodeFile& file);
  void SetEpoch(uint32_t epoch);

  bool empty() const { return pythons_.empty(); }
  // Returns null if there is no interpreter of that number.
  CodeFile* FileNumbered(size_t number) const;
  PythonRole RoleOf(const CodeLocation& location) const;

  // Says that a stack has passed through the file, so the user should know if it has no frames.
  void NoteUse(const CodeFile& file);
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

 private:
  struct Python {
    CodeFile* file = nullptr;
    pmud_python description{};
    std::vector<sym::FileRange> loop;
  };

  void Upload(RuleCache& cache, size_t number);

  std::vector<RuleCache*> caches_;
  std::vector<Python> pythons_;
  uint32_t epoch_ = 0;
  std::set<const CodeFile*> seen_;
  std::map<const CodeFile*, std::string> notices_for_first_use_;
  std::vector<std::string> notices_;
};

}  // namespace pmud
