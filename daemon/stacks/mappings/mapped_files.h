// Finds the file behind a mapping that a stack passes through, and opens each only once.
//
// The file must be the one that the process had at the hit. If it has been overwritten since, its
// symbols and unwind rules would be wrong for that stack, so no file is returned.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>

#include "common/os/process.h"
#include "daemon/access/rights.h"
#include "daemon/files/code_file.h"
#include "daemon/files/file_status.h"

namespace pmud {

class MappedFiles {
 public:
  explicit MappedFiles(Rights rights) : rights_(std::move(rights)) {}

  // Adds a file that the client passed. It can then be used even if it is deleted. Returns the
  // object by which that file is known here.
  CodeFile* Offer(const std::shared_ptr<CodeFile>& file);

  // Returns the file as it was when process `pid` had its hit at `time_ns`, or null if that is not
  // available. The file lives as long as this object.
  CodeFile* Find(pid_t pid, uint64_t time_ns, const Mapping& mapping);

 private:
  struct Entry {
    CodeFile* file = nullptr;
    uint64_t checked_for_ns = 0;  // The time of the last hit for which it was checked.
    pid_t failed_for = 0;         // The last process through which it could not be opened.
  };

  // These three return null if they fail.
  CodeFile* Keep(Result<std::shared_ptr<CodeFile>> file);
  CodeFile* Open(pid_t pid, const Mapping& mapping);
  CodeFile* Vdso();

  const Rights rights_;
  std::map<InodeId, Entry> by_inode_;                    // The latest version of each file.
  std::map<uint64_t, std::shared_ptr<CodeFile>> by_id_;  // Every version.
  CodeFile* vdso_ = nullptr;
};

}  // namespace pmud
