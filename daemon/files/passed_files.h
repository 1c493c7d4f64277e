// The descriptors that came with a request. A client opens files with its own rights and passes
// them over the socket, and the request refers to each by its number in the order of passing.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/os/fd.h"
#include "daemon/files/code_file.h"
#include "proto/control.pb.h"

namespace pmud {

class PassedFiles {
 public:
  explicit PassedFiles(std::vector<Fd> descriptors) : descriptors_(std::move(descriptors)) {}

  // Returns a duplicate, so a request may use one number many times.
  Result<Fd> Descriptor(uint32_t number) const;

  // Returns the same object for the same file, however often it was passed.
  Result<std::shared_ptr<CodeFile>> File(const pb::File& file);

 private:
  size_t file_lookups_ = 0;
  std::vector<Fd> descriptors_;
  std::map<uint64_t, std::shared_ptr<CodeFile>> files_by_id_;
};

}  // namespace pmud
