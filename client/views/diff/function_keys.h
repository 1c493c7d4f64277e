// Gives a function the same key in two recordings. Two builds may have different file names, so the
// key leaves out the file, unless one recording has the function in several files.
#pragma once

#include <set>
#include <string>

#include "proto/trace.pb.h"

namespace pmud {

class FunctionKeys {
 public:
  FunctionKeys(const pb::Header& before, const pb::Header& after);

  std::string Of(const pb::Probe& probe) const;

 private:
  std::set<std::string> ambiguous_;
};

}  // namespace pmud
