// Saves programs as PID-N.cl, .bin or .spv, and their build options as PID-N.options. It never
// overwrites a file, and no name comes from the target.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/result.h"

namespace pmud {

// Makes it if need be, and sees that it can be written. An empty one means that there is no dump.
Result<> PrepareDumpFolder(const std::string& folder);

class ProgramDump {
 public:
  explicit ProgramDump(std::string folder) : folder_(std::move(folder)) {}

  // "PID-N", for the process's next program. Empty if there is no dump.
  std::string NextStem(uint32_t pid);

  // Returns the file's name, or nothing. A second with the same ending becomes STEM.2.ENDING.
  std::string Save(const std::string& stem, std::string_view ending, std::string_view content);

  // The first failure.
  const Result<>& status() const { return status_; }

 private:
  std::string folder_;
  std::map<uint32_t, uint32_t> next_numbers_;
  std::map<std::string, uint32_t> copies_;
  Result<> status_ = Ok{};
};

}  // namespace pmud
