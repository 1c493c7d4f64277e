// One call of OpenCL as the views show it, with handles resolved to what the trace knows of them.
#pragma once

#include <algorithm>
#include <compare>
#include <optional>
#include <string>

#include "client/opencl/functions.h"
#include "trace/model.h"

namespace pmud {

// When a command passed through each of its stages, on the device's clock.
struct DeviceTimes {
  uint64_t queued_ns = 0;
  uint64_t submitted_ns = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;

  uint64_t duration_ns() const { return end_ns - std::min(start_ns, end_ns); }
};

// Handles, thread ids and the layer's ids are unique only within a process. Merged recordings may
// have the same pid on several hosts.
struct IdInProcess {
  std::string_view host;
  uint32_t pid = 0;
  uint64_t id = 0;

  auto operator<=>(const IdInProcess&) const = default;
};

struct ClCall {
  ClCallKind kind = ClCallKind::kUnknown;
  std::string_view function;
  uint64_t time_ns = 0;
  Call call;
  Thread thread;
  // The stack as the view renders it.
  std::string stack;
  // What DetailWriter has written of its arguments.
  std::string details;

  bool has_succeeded = false;
  // The launched kernel's name, which is empty if it is unknown.
  std::string kernel;
  uint64_t queue = 0;
  std::optional<uint64_t> bytes;

  // The id that the layer gave to the call's command, and when it did so. Both are 0 if the layer
  // saw no command.
  uint64_t command_id = 0;
  uint64_t enqueued_ns = 0;
  std::optional<DeviceTimes> device;

  IdInProcess InItsProcess(uint64_t id) const { return {thread.host, thread.pid, id}; }
};

}  // namespace pmud
