// The OpenCL functions that `pmuclient opencl` probes, and what it captures at each.
//
// The daemon knows nothing of OpenCL. probes.h turns this table into ordinary probes, calls/
// follows programs and kernels through the samples, and views/ shows the calls. To trace another
// function, add a row in functions.cc. The names of the captures are stored in recordings, so they
// must keep their meanings.
#pragma once

#include <span>
#include <string_view>

namespace pmud {

// The subject in the header of a trace that `pmuclient opencl` made.
inline constexpr std::string_view kOpenClSubject = "opencl";

// What a call does. It decides which captures the call has, and how they are read.
enum class ClCallKind {
  kLaunch,
  kTransfer,
  kWait,
  kCreateProgram,
  kBuild,
  kLink,
  kCreateKernel,
  kCreateKernels,
  kCloneKernel,
  kLookup,  // A call of dlsym.

  // The rest are not shown. They only keep our knowledge of the other calls right.
  kQueryKernelName,
  kRetain,
  kRelease,
  // pmud's OpenCL layer reports by calling two empty functions: one when it has given a command an
  // id, and one when that command has run on the device.
  kLayerEnqueued,
  kLayerRan,
  kUnknown,
};

inline bool IsShown(ClCallKind kind) { return kind < ClCallKind::kQueryKernelName; }

struct ClFunction {
  std::string_view name;
  ClCallKind kind;
  // Each is written as after -a, and they are separated by spaces.
  std::string_view captures;
  // The number of the argument that points to the command's event, or 0 if there is none.
  int event_arg = 0;
  // The number of the argument that points to the error code, or 0 if the function returns that.
  int error_arg = 0;
  std::string_view filter;
};

// The first is one that every OpenCL library has.
std::span<const ClFunction> AllClFunctions();

// `function` may have a symbol version after an @.
ClCallKind KindOfCall(std::string_view function);

// This many of a kernel object's first words are searched for its name. See calls/kernel_names.h.
inline constexpr size_t kKernelWords = 32;

}  // namespace pmud
