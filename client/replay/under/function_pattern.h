// Matches the SPECs of --under with the names that a recording has, which needs none of its files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/trace.pb.h"

namespace pmud {

class FunctionPattern {
 public:
  // `spec` is [FILE:]FUNCTION, and either part may be a glob.
  FunctionPattern(const std::string& spec, const pb::Header& header);

  // `path` is that of the function's file.
  bool Matches(std::string_view path, std::string_view function) const;

 private:
  bool MatchesFile(std::string_view path) const;

  // It is empty if any file will do.
  std::string file_;
  // The files that had that label when the recording was made.
  std::vector<std::string> labelled_paths_;
  std::string function_;
};

}  // namespace pmud
