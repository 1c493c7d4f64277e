// A trace as its readers see it, with every id resolved. The same types describe a frame to the
// encoder. An empty string or a line of 0 means unknown.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/bytes.h"
#include "common/limits.h"
#include "proto/trace.pb.h"

namespace pmud {

// "libc:malloc"
inline std::string NameOf(const pb::Probe& probe) {
  return probe.file() + ':' + (probe.where().empty() ? probe.function() : probe.where());
}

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
  bool knows_start = false;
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
  std::string_view host;  // only where recordings from several are merged
};

using CounterValues = std::array<std::optional<uint64_t>, kMaxCounters>;

// Of one field. Which of the two it has depends on the field.
struct Value {
  pb::ValueState state = pb::VALUE_MISSING;
  uint64_t number = 0;
  std::string_view blob;

  bool is_known() const { return state == pb::VALUE_KNOWN || state == pb::VALUE_CUT; }
};

inline bool IsBlob(const pb::Field& field) {
  return field.is_array() || field.kind() == pb::Field::KIND_STRING ||
         field.kind() == pb::Field::KIND_BYTES;
}

// Of a value whose field is a list. One that could not be read is unset.
inline std::vector<std::optional<std::string_view>> ElementsOf(std::string_view blob) {
  std::vector<std::optional<std::string_view>> elements;
  while (blob.size() >= sizeof(uint32_t)) {
    const auto length = Load<uint32_t>(blob.data());
    blob.remove_prefix(sizeof length);
    auto& element = elements.emplace_back();
    if (length > blob.size()) continue;
    element = blob.substr(0, length);
    blob.remove_prefix(length);
  }
  return elements;
}

inline std::string_view EndingName(pb::Ending ending) {
  constexpr std::array kNames{"return", "unwound", "tail-call", "exit", "pending"};
  return pb::Ending_IsValid(ending) ? kNames[ending] : "unknown";
}

inline void AddEndingNames(pb::Field& type) {
  for (int value = 0; pb::Ending_IsValid(value); ++value) {
    pb::Enumerator& enumerator = *type.add_enumerators();
    enumerator.set_value(value);
    enumerator.set_name(std::string(EndingName(static_cast<pb::Ending>(value))));
  }
}

// How a call went. Its duration and the three after it are known only of one that returned.
struct Call {
  pb::Ending ending = pb::ENDING_RETURN;
  uint64_t duration_ns = 0;
  std::optional<uint64_t> on_cpu_ns;
  uint64_t traps = 0;
  uint64_t steps = 0;
  // How long it had lasted, if it was in progress.
  std::optional<uint64_t> age_ns;
  // The probe of the innermost call around it that a tail jump took off the stack.
  std::optional<uint32_t> tail_caller;

  bool has_returned() const { return ending == pb::ENDING_RETURN; }
  bool was_in_progress() const { return ending == pb::ENDING_PENDING || ending == pb::ENDING_EXIT; }
};

// The call's time on a CPU must be known.
inline uint64_t OffCpuNs(const Call& call) {
  return call.duration_ns - std::min(call.duration_ns, *call.on_cpu_ns);
}

struct Aggregate {
  uint64_t min_ns = 0;
  uint64_t max_ns = 0;
  int64_t sum = 0;
};

struct Sample {
  uint64_t time_ns = 0;
  uint32_t probe = 0;  // an index into the header's probes
  uint32_t cpu = 0;
  uint64_t address = 0;
  uint64_t count = 1;
  const Thread* thread = nullptr;
  const Stack* stack = nullptr;  // null if the trace has no stacks
  CounterValues counters;
  std::span<const Value> values;  // one for each field of its probe
  Call call;                      // if the header has returns
  std::optional<Aggregate> aggregate;

  // Samples come nearly in this order.
  uint64_t end_ns() const { return time_ns + call.duration_ns; }
};

inline uint32_t SampleEvery(const pb::Header& header) {
  return std::max(header.sample_every(), 1U);
}

// Where the samples begin.
inline uint64_t FirstTimeNs(const pb::Header& header) {
  return std::max(header.start_time_ns(), header.window_start_ns());
}
inline uint64_t FirstWallNs(const pb::Header& header) {
  return header.start_wall_ns() + FirstTimeNs(header) - header.start_time_ns();
}

inline uint64_t DurationUntil(const pb::Header& header, uint64_t end_ns) {
  return end_ns - std::min(end_ns, FirstTimeNs(header));
}

// Receives a trace in order: the header, then samples and notices, then the summary.
class TraceSink {
 public:
  virtual ~TraceSink() = default;

  virtual void OnHeader(const pb::Header& header) = 0;
  virtual void OnSample(const Sample& sample) = 0;
  virtual void OnNotice(std::string_view notice) = 0;
  virtual void OnSummary(const pb::Summary& summary) = 0;

  // In place of the summary, if the trace broke off.
  virtual void OnCutShort() {}
  // A sample that a replay was asked to leave out. Later ones may build on it.
  virtual void OnPassedOver(const Sample& /*sample*/) {}

  // Stacks and threads seen so far are gone, and their ids will be used again. Between resets, ids
  // are small and dense, so a sink can cache by them in a vector.
  virtual void OnReset() = 0;
};

}  // namespace pmud
