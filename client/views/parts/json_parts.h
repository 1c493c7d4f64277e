// What the JSON views of hits and of totals have in common. They write text directly, because a
// stack is rendered once and then copied into millions of lines.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/views/parts/measures.h"
#include "client/views/parts/shown_stack.h"

namespace pmud {

// Quoted, or null if empty. Bytes that are not UTF-8 become \xNN inside the string.
std::string JsonString(std::string_view text);

// Quoted, and with its colon.
std::string JsonKey(std::string_view name);
std::string JsonNumber(std::optional<uint64_t> value);

// Appends a member that is an object or an array. Each of `members` begins with a comma. Without
// any, nothing is appended.
void AppendGroup(std::string_view name, std::string_view brackets, std::string_view members,
                 std::string& out);

// `render` gives each item as JSON.
template <typename Items, typename Render>
std::string JsonArray(const Items& items, Render render) {
  std::string out = "[";
  for (const auto& item : items) out.append(out.size() > 1 ? "," : "").append(render(item));
  return out + ']';
}

// Each of these is one or more members, with a leading comma.
std::string JsonProbe(const pb::Probe& probe);
std::string JsonStack(const ShownStack& stack);
std::string JsonStackLine(const ShownStack& stack);  // only its names, in one string
std::string JsonThread(const Thread& thread);
std::string JsonAge(const Call& call);  // empty unless it was in progress

// Writes what depends on a trace's header. Each function but the first appends members.
class JsonWriter {
 public:
  explicit JsonWriter(const pb::Header& header);

  // All of its line up to the stack.
  void BeginSample(std::string_view type, const Sample& sample, std::string_view thread,
                   std::string& out) const;
  void AppendCounters(const CounterValues& values, std::string& out) const;
  // Its time on and off a CPU, and its overhead.
  void AppendShares(const Call& call, uint64_t calls, const CounterValues& counters,
                    std::string& out) const;
  void AppendValues(const Sample& sample, std::string& out) const;

 private:
  template <typename Values>
  void AppendCounts(const Values& values, std::string& out) const;

  const pb::Header& header_;
  std::vector<std::string> probes_;
  std::vector<std::string> counters_;
  std::vector<Ratio> ratios_;
};

// A whole line. Without `summary`, what only it would know is null.
std::string JsonSummary(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks);

}  // namespace pmud
