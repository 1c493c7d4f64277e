// The pieces of JSON that are written for every sample.
//
// These append text directly and use no JSON library. A stack, a thread or a probe is rendered
// once, as a run of members, and is then copied into millions of lines, where a library would
// escape it again for each. For any other JSON, use JsonBuilder (json_builder.h).
//
// Wherever this file says "members", each begins with a comma, as in `,"pid":7,"tid":8`. So runs of
// them can be appended to any object that has a first member.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/views/parts/measures.h"
#include "client/views/parts/shown_stack.h"

namespace pmud {

// Returns a quoted string, or null for empty text. Bytes that are not UTF-8 appear as the four
// characters \xNN, and all that IsControl names as \uNNNN, so the result is safe on a terminal.
std::string JsonString(std::string_view text);

// Returns a quoted name and its colon.
std::string JsonKey(std::string_view name);
std::string JsonNumber(std::optional<uint64_t> value);

// Appends a member that holds `members`, in `brackets` "{}" or "[]". If there are none, it appends
// nothing.
void AppendGroup(std::string_view name, std::string_view brackets, std::string_view members,
                 std::string& out);

// `render` must return an item's JSON.
template <typename Items, typename Render>
std::string JsonArray(const Items& items, Render render) {
  std::string out = "[";
  for (const auto& item : items) {
    if (out.size() > 1) out += ',';
    out += render(item);
  }
  return out + ']';
}

// Each of these returns members.
std::string JsonProbe(const pb::Probe& probe);
std::string JsonStack(const ShownStack& stack, std::string_view key = "stack");
std::string JsonStackLine(const ShownStack& stack);  // It has only the names, in one string.
std::string JsonThread(const Thread& thread);
std::string JsonAge(const Call& call);  // It is empty unless the call was in progress.

// Writes the parts of a sample that depend on the trace's header, which must outlive it.
class SampleJsonWriter {
 public:
  explicit SampleJsonWriter(const pb::Header& header, bool time_of_day = false);

  // Opens the sample's object and appends all its members but the stack. The caller closes it.
  // `thread` comes from JsonThread.
  void BeginSample(std::string_view type, const Sample& sample, std::string_view thread,
                   std::string& out) const;

  // The next three append members. This one appends the counters and their ratios.
  void AppendCounters(const CounterValues& values, std::string& out) const;
  // Appends how much of the duration of one or more calls was on a CPU, off it, and overhead.
  void AppendTimeSplit(const Call& call, uint64_t calls, const CounterValues& counters,
                       std::string& out) const;
  // Appends the captured values, and says which are missing or cut.
  void AppendValues(const Sample& sample, std::string& out) const;

 private:
  template <typename Values>
  void AppendCounts(const Values& values, std::string& out) const;

  const pb::Header& header_;
  bool time_of_day_;
  std::vector<std::string> probes_;    // JsonProbe of each probe.
  std::vector<std::string> counters_;  // JsonKey of each counter.
  std::vector<Ratio> ratios_;
};

// Returns the last line of a trace's JSON. If the trace was cut short, `summary` is null, and so is
// every figure that comes from it.
std::string JsonSummary(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks);

}  // namespace pmud
