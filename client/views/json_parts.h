// What the JSON views of hits and of totals have in common. They write text directly, because a
// stack is rendered once and then copied into millions of lines.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/views/shown_stack.h"

namespace pmud {

// Quoted, or null if empty. Bytes that are not UTF-8 become \xNN inside the string.
std::string JsonString(std::string_view text);

// Each of these is one or more members, with a leading comma.
std::string JsonProbe(const pb::Probe& probe);
std::string JsonStack(const ShownStack& stack);
void AppendJsonCounters(const std::vector<std::string>& quoted_names, const CounterValues& values,
                        std::string& out);

std::vector<std::string> JsonCounterNames(const pb::Header& header);

// A whole line. Without `summary`, what only it would know is null.
std::string JsonSummary(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks);

}  // namespace pmud
