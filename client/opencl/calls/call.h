// One call of OpenCL as the views show it, with handles resolved to what the trace knows of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/opencl/functions.h"
#include "trace/model.h"

namespace pmud {

// On the device's clock.
struct DeviceTimes {
  uint64_t queued_ns = 0;
  uint64_t submitted_ns = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;

  uint64_t duration_ns() const { return end_ns - std::min(start_ns, end_ns); }
};

struct ClCall {
  ClRole role = ClRole::kUnknown;
  std::string_view function;
  uint64_t time_ns = 0;
  Call call;
  Thread thread;
  std::string stack;  // as the view renders it
  // As JSON members, each after a comma, or as text, each after two spaces.
  std::string details;

  bool has_succeeded = false;
  std::string kernel;  // empty if unknown
  uint64_t queue = 0;
  std::optional<uint64_t> bytes;

  // The layer's number for its command, and when it saw that. 0 if it did not.
  uint64_t command = 0;
  uint64_t enqueued_ns = 0;
  std::optional<DeviceTimes> device;
};

}  // namespace pmud
