// The simplest samples, in the form in which they are handled many at a time.
//
// A patched program can make ten million of these a second. Each is one hit with no stack and no
// counts. If the trace has returns, it is a call that has returned, with no uprobe in its duration
// and no tail caller.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "common/container_name.h"

namespace pmud {

// The fields are as in Sample and Call of trace/model.h.
struct PlainSample {
  uint64_t time_ns = 0;
  uint64_t address = 0;
  uint32_t probe = 0;
  uint32_t cpu = 0;
  uint64_t duration_ns = 0;
  uint64_t hooks = 0;
  // A probe has at most one field that is not always missing, and this is its value.
  uint64_t number = 0;
};

// Consecutive samples of one thread.
struct PlainSamples {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string_view comm;
  std::span<const PlainSample> samples;
  const ContainerName* container = nullptr;  // It is null if there is none.
};

}  // namespace pmud
