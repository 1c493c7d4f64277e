// What the text views of hits and of totals have in common.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/output/output.h"
#include "client/views/parts/measures.h"
#include "client/views/parts/shown_stack.h"

namespace pmud {

// A line for each frame, in columns, and one more if the stack was cut.
std::string StackText(const ShownStack& stack, std::string_view indent, const Output& output);

// Clocks as times, other counts in full, and "?" for unknown.
std::string CounterText(std::string_view event, std::optional<uint64_t> value);

std::string RatioText(const Ratio& ratio, const CounterValues& counters);

std::string ThreadText(const Thread& thread);

// Each of its arguments, after two spaces.
void AppendValuesText(const pb::Probe& probe, const Sample& sample, std::string& out);

// A sample's line, without its stack.
void AppendSampleText(const pb::Header& header, const std::vector<Ratio>& ratios,
                      const Sample& sample, std::string_view thread, std::string_view probe,
                      std::string& out);

}  // namespace pmud
