// The descriptors that came with a request, by their numbers in it.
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

  // A copy, so that a request may use one number many times.
  Result<Fd> Descriptor(uint32_t number) const;

  // One object for one file, however often it was passed.
  Result<std::shared_ptr<CodeFile>> File(const pb::File& file);

 private:
  size_t uses_ = 0;
  std::vector<Fd> descriptors_;
  std::map<uint64_t, std::shared_ptr<CodeFile>> files_;
};

}  // namespace pmud
