// Opens, once each, the files behind the mappings that a session's stacks pass through.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include "common/os/process.h"
#include "daemon/access/rights.h"
#include "daemon/files/code_file.h"

namespace pmud {

class MappedFiles {
 public:
  explicit MappedFiles(Rights rights) : rights_(std::move(rights)) {}

  // Offers a file that the client passed, which will still be there if it is deleted.
  void Offer(const std::shared_ptr<CodeFile>& file);

  // The file as it was when process `pid` hit at `time_ns`, or null if that is not to be had. It
  // lives as long as this object.
  CodeFile* Find(pid_t pid, uint64_t time_ns, const Mapping& mapping);

 private:
  struct Entry {
    CodeFile* file = nullptr;
    uint64_t checked_for_ns = 0;
    pid_t failed_for = 0;
  };

  CodeFile* Keep(Result<std::shared_ptr<CodeFile>> file);
  CodeFile* Open(pid_t pid, const Mapping& mapping);

  const Rights rights_;
  std::map<std::pair<dev_t, uint64_t>, Entry> by_inode_;
  std::map<uint64_t, std::shared_ptr<CodeFile>> by_id_;
  CodeFile* vdso_ = nullptr;
};

}  // namespace pmud
