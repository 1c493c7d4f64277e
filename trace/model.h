// A trace as its readers see it: a header, then samples, then a summary.
//
// On the wire, samples are stored in columns and refer to threads and stacks by id
// (proto/trace.proto). Here each sample is one struct, with pointers in place of the ids. To read a
// trace, implement TraceSink and give it to a TraceDecoder (trace/decoder.h).
//
// Throughout this file, an empty string or a line number of 0 means unknown.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/bytes.h"
#include "common/container_name.h"
#include "common/limits.h"
#include "proto/trace.pb.h"

namespace pmud {

// Returns the part of a probe's name that follows its file.
inline const std::string& FunctionOrPlace(const pb::Probe& probe) {
  return probe.where().empty() ? probe.function() : probe.where();
}

// Returns a name such as "libc:malloc".
inline std::string NameOf(const pb::Probe& probe) {
  return probe.file() + ':' + FunctionOrPlace(probe);
}

// A position in the source code.
struct Location {
  std::string_view function;
  std::string_view file;
  uint32_t line = 0;
};

// One frame of a stack. The Frame message of proto/trace.proto explains the fields.
struct Frame {
  std::string_view module;
  std::string_view build_id;
  uint64_t address = 0;
  bool is_file_offset = false;
  uint64_t offset = 0;
  std::vector<Location> locations;
  bool knows_start = false;
  pb::Language language = pb::LANGUAGE_NATIVE;

  bool is_python() const { return language == pb::LANGUAGE_PYTHON; }
};

struct Stack {
  uint32_t id = 0;
  std::vector<const Frame*> frames;  // The innermost comes first.
  pb::StackEnd end = pb::STACK_END_UNKNOWN;
};

struct Thread {
  uint32_t id = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;
  std::string_view host;  // It is set only when recordings from several hosts are merged.
  ContainerName in;
};

// A count for each of the header's counters, which is unset if it is unknown.
using CounterValues = std::array<std::optional<uint64_t>, kMaxCounters>;

// What a sample captured for one field. It is in `blob` if IsBlob(field), and else in `number`.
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

// Interprets the `number` of a value whose field is a float or a double.
inline double FloatOf(const pb::Field& field, uint64_t bits) {
  if (field.bytes() == sizeof(float)) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return std::bit_cast<double>(bits);
}

// Splits the blob of a value whose field is a list. An element that could not be read is unset.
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

// Makes `type` an enum of the ways in which a call can end.
inline void AddEndingNames(pb::Field& type) {
  for (int value = 0; pb::Ending_IsValid(value); ++value) {
    pb::Enumerator& enumerator = *type.add_enumerators();
    enumerator.set_value(value);
    enumerator.set_name(std::string(EndingName(static_cast<pb::Ending>(value))));
  }
}

// How a traced call ended, and what it cost.
struct Call {
  pb::Ending ending = pb::ENDING_RETURN;

  // These five are known only if the call returned.
  uint64_t duration_ns = 0;
  std::optional<uint64_t> on_cpu_ns;
  // The duration includes this many traps of uprobes, instructions that the kernel single-stepped
  // after a trap, and hooks of patches. Views estimate the probes' overhead from them.
  uint64_t traps = 0;
  uint64_t steps = 0;
  uint64_t hooks = 0;

  // How long the call had lasted, if it was still in progress when its thread or the trace ended.
  std::optional<uint64_t> age_ns;
  // A traced function that leaves by a tail jump is no longer on the stack, though its call goes
  // on. This is the probe of the innermost such call around this one.
  std::optional<uint32_t> tail_caller;
  // The address of the goroutine that made the call, or 0. Go reuses it once that has ended.
  uint64_t goroutine = 0;

  bool has_returned() const { return ending == pb::ENDING_RETURN; }
  bool was_in_progress() const { return ending == pb::ENDING_PENDING || ending == pb::ENDING_EXIT; }
};

// The call's `on_cpu_ns` must be set.
inline uint64_t OffCpuNs(const Call& call) {
  return call.duration_ns - std::min(call.duration_ns, *call.on_cpu_ns);
}

// The extra data of a sample that stands for many hits, which the kernel has added up. That
// sample's counters and call hold totals.
struct Aggregate {
  // The shortest and the longest of its calls. They lie in the same bucket of a Histogram.
  uint64_t min_ns = 0;
  uint64_t max_ns = 0;
  // The sum of the value that the trace was asked to add up.
  int64_t sum = 0;
};

struct Why;  // See trace/why.h.

// One hit of a probe, or one whole call if the header has `returns`.
struct Sample {
  uint64_t time_ns = 0;  // For a call, this is the time of its entry.
  uint32_t probe = 0;    // An index into the header's probes.
  uint32_t cpu = 0;
  uint64_t address = 0;
  uint64_t count = 1;  // How many hits it stands for.
  const Thread* thread = nullptr;
  const Stack* stack = nullptr;  // It is null if the trace has no stacks.
  CounterValues counters;
  std::span<const Value> values;  // There is one for each field of its probe.
  Call call;                      // It is filled in if the header has `returns`.
  std::optional<Aggregate> aggregate;
  // It is null unless the header has `why`, and the call has a duration or an age.
  const Why* why = nullptr;

  // Samples arrive nearly, but not exactly, in the order of this time.
  uint64_t end_ns() const { return time_ns + call.duration_ns; }
};

inline std::string_view EngineName(pb::Engine engine) {
  return engine == pb::ENGINE_PATCH ? "patch" : "uprobe";
}

// Only one in this many hits became a sample.
inline uint32_t SampleEvery(const pb::Header& header) {
  return std::max(header.sample_every(), 1U);
}

// These two return when the samples begin, on their own clock and on the wall clock. A flight
// recorder's window begins later than its trace did.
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

  // Says how far the samples up to here can be trusted. It comes only if the header says so.
  virtual void OnProgress(const pb::Progress& /*progress*/) {}
  // Comes in place of the summary if the trace broke off.
  virtual void OnCutShort() {}
  // Receives a sample that a replay was asked to leave out. A sink may still need it to make sense
  // of later samples.
  virtual void OnPassedOver(const Sample& /*sample*/) {}

  // The stacks and threads seen so far are gone, and their ids will be used again. Between resets,
  // ids are small and dense, so a sink can cache by them in a vector.
  virtual void OnReset() = 0;
};

}  // namespace pmud
