// A trace as its readers see it, with every id resolved. The same types describe a frame to the
// encoder. An empty string or a line of 0 means unknown.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/limits.h"
#include "proto/trace.pb.h"

namespace pmud {

struct Location {
  std::string_view function;
  std::string_view file;
  uint32_t line = 0;
};

// trace.proto explains the fields.
struct Frame {
  std::string_view module;
  std::string_view build_id;
  uint64_t address = 0;
  bool is_file_offset = false;
  uint64_t offset = 0;
  std::vector<Location> locations;
};

struct Stack {
  uint32_t id = 0;
  std::vector<const Frame*> frames;
  pb::StackEnd end = pb::STACK_END_UNKNOWN;
};

struct Thread {
  uint32_t id = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;
};

using CounterValues = std::array<std::optional<uint64_t>, kMaxCounters>;

struct Sample {
  uint64_t time_ns = 0;
  uint32_t probe = 0;  // an index into the header's probes
  uint32_t cpu = 0;
  uint64_t address = 0;
  uint64_t count = 1;
  const Thread* thread = nullptr;
  const Stack* stack = nullptr;  // null if the trace has no stacks
  CounterValues counters;
};

// Receives a trace in order: the header, then samples and notices, then the summary.
class TraceSink {
 public:
  virtual ~TraceSink() = default;

  virtual void OnHeader(const pb::Header& header) = 0;
  virtual void OnSample(const Sample& sample) = 0;
  virtual void OnNotice(std::string_view notice) = 0;
  virtual void OnSummary(const pb::Summary& summary) = 0;

  // Stacks and threads seen so far are gone, and their ids will be used again. Between resets, ids
  // are small and dense, so a sink can cache by them in a vector.
  virtual void OnReset() = 0;
};

}  // namespace pmud
