// Which functions of OpenCL are probed, what is captured at each, and what that means.
//
// The names of the captures are in recordings, so they must keep their meanings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/live/trace_request.h"

namespace pmud {

inline constexpr std::string_view kOpenClSubject = "opencl";
inline constexpr std::string_view kLayersVariable = "OPENCL_LAYERS";

enum class ClRole {
  kLaunch,
  kTransfer,
  kWait,
  kProgram,
  kBuild,
  kLink,
  kKernel,
  kKernels,
  kClone,
  kLookup,
  // These only keep the others right, and are not shown.
  kKernelName,
  kRetain,
  kRelease,
  kEnqueued,
  kRan,
  kUnknown,
};

ClRole RoleOf(std::string_view function);
inline bool IsShown(ClRole role) { return role < ClRole::kKernelName; }

// How many of a kernel object's first words are looked at for its name.
inline constexpr size_t kKernelWords = 32;

Result<std::string> LayerPath();
Result<std::vector<PlannedSpec>> OpenClSpecs(const Options& options, FileFinder& finder);

}  // namespace pmud
