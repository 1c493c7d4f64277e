// Asks for probes on a family of functions, such as malloc and its kin, wherever the target has
// them. That may be its C library, a library that replaces them, or the program itself. Every such
// file gets probes, since one may pass its calls on to another, and only the daemon reads symbols.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/targets/file_finder.h"

namespace pmud {

struct ProcessFunction {
  std::string_view symbol;
  // Each is written as for -a, and spaces separate them. The views know a probe by their names.
  std::string_view captures;
  pb::Spec::Samples samples = pb::Spec::SAMPLES_OF_CALLS;
};

// Returns the files that the targets use, and those that they are likely to use later. The program
// comes first. `libraries` are further ones that the user has named.
Result<std::vector<FoundFile>> FilesToSearch(const TargetOptions& targets,
                                             const std::vector<std::string>& libraries,
                                             FileFinder& finder);

// Asks for `function` in each of the files that defines it for its whole process.
PlannedSpec SpecForProcess(const ProcessFunction& function, const std::vector<FoundFile>& files);

}  // namespace pmud
