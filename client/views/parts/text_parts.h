// The pieces of text that both the view of hits and the tables of totals print.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/output/output.h"
#include "client/views/parts/measures.h"
#include "client/views/parts/shown_stack.h"

namespace pmud {

// Returns a line for each frame, in columns, and one more if the stack was cut.
std::string StackText(const ShownStack& stack, std::string_view indent, const Output& output);

// Shows a clock as a duration, another count in full, and an unknown one as "?".
std::string CounterText(std::string_view event, std::optional<uint64_t> value);

std::string RatioText(const Ratio& ratio, const CounterValues& counters);

std::string ThreadText(const Thread& thread);

// Appends "  name=value" for each captured value but the return value.
void AppendValuesText(const pb::Probe& probe, const Sample& sample, std::string& out);

// Appends a sample's line, without its stack. `thread` and `probe` are their rendered names.
void AppendSampleText(const pb::Header& header, const std::vector<Ratio>& ratios,
                      const Sample& sample, std::string_view thread, std::string_view probe,
                      std::string& out, bool time_of_day = false);

}  // namespace pmud
