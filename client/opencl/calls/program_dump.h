// Obeys --dump. It saves OpenCL programs as PID-N.cl, .bin or .spv, and their build options as
// PID-N.options. It never overwrites a file, and no part of a name is text from the target.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/result.h"

namespace pmud {

// Makes the folder if need be, and checks that it can be written. An empty name means that there is
// no dump.
Result<> PrepareDumpFolder(const std::string& folder);

class ProgramDump {
 public:
  explicit ProgramDump(std::string folder) : folder_(std::move(folder)) {}

  // Returns "PID-N" for the process's next program, or an empty string if there is no dump.
  std::string NextStem(uint32_t pid);

  // Returns the file's name, or an empty string if nothing was saved. A second file with the same
  // stem and extension becomes STEM.2.EXTENSION.
  std::string Save(const std::string& stem, std::string_view extension, std::string_view content);

  // This is the first failure, after which nothing more is saved.
  const Result<>& status() const { return status_; }

 private:
  std::string folder_;
  std::map<uint32_t, uint32_t> next_number_of_pid_;
  std::map<std::string, uint32_t> uses_of_name_;
  Result<> status_ = Ok{};
};

}  // namespace pmud
