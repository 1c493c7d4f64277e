// A whole trace, reduced to totals for each stack. Folded stacks, flame graphs, pprof files and
// diffs are all made from a Profile:
//
//   MakeProfileView(options, output, [&](Profile profile) { WritePprof(profile, output); });
//
// Unlike the stacks of a trace, a profile owns its data, so two of them can be compared.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/views/profile/timeline/timeline.h"
#include "client/views/view.h"
#include "trace/totals/histogram.h"

namespace pmud {

// A quantity in which stacks can be measured, and which --weight can choose: the number of calls,
// their time, a counter, or the sum of a captured value.
struct Weight {
  enum class Source { kCount, kTime, kWall, kSum, kCounter };

  std::string name;
  Source source = Source::kCount;
  int counter = 0;  // For kCounter, this is its index in the header.
  bool is_time = false;
  // Whether a call's value includes the values of the probed calls inside it.
  bool is_inclusive = false;
  bool is_bytes = false;
};

// Lists the weights that a trace has. The first is always the count.
std::vector<Weight> WeightsOf(const ViewOptions& options, const pb::Header& header);
// Returns the index of the weight that the options ask for, or fails if there is no such weight.
Result<size_t> ChosenWeight(const ViewOptions& options, const std::vector<Weight>& weights);

struct Profile {
  struct Frame {
    std::string name;  // It is never empty.
    std::string file;
    uint32_t line = 0;
    std::string module;
    std::string build_id;
    uint64_t address = 0;
    bool is_inlined = false;

    auto operator<=>(const Frame&) const = default;
  };
  // A key of --by, and its value as text and as JSON.
  struct Label {
    std::string key;
    std::string text;
    std::string json;

    auto operator<=>(const Label&) const = default;
  };
  struct Row {
    uint32_t probe = 0;
    std::vector<Label> labels;
    // Indexes into Profile::frames, innermost first. Without stacks, it is only the probed
    // function.
    std::vector<uint32_t> frames;
    bool is_cut = false;
    // It is no call, but a place inside one. Its count is 0, and its only weight is wall time.
    bool is_inside_call = false;
    uint64_t count = 0;
    // There is one for each of `weights`, and it is unset if unknown. Time and counters cover only
    // the calls that returned.
    std::vector<std::optional<uint64_t>> values;
    // The same values without the probed calls inside this row's, so the rows add up to the whole.
    std::vector<uint64_t> self;
    std::optional<uint32_t> tail_caller;
    Histogram durations;
    uint64_t overhead_ns = 0;
    // These two are for `timeline`: the row's number there, and its node in `nesting`.
    std::optional<uint32_t> timeline_row;
    uint32_t nesting_node = 0;
  };
  // Which rows lie inside which, so that the page can work out `self` for a part of the calls.
  struct Nesting {
    std::vector<std::optional<uint32_t>> parents;  // A node comes after its parent.
    // For each tail caller, the root of the calls that it jumped to, and then its own nodes.
    std::vector<std::vector<uint32_t>> tail_callers;
  };

  std::string name;  // In a diff, this names the recording.
  pb::Header header;
  std::vector<Weight> weights;
  size_t chosen_weight = 0;
  std::vector<Frame> frames;
  std::vector<Row> rows;
  // The slowest calls, as JSON objects for the flame graph's page, with the slowest first.
  std::vector<std::string> slowest;
  // Only the page has a timeline, and only if the calls' times are known.
  std::shared_ptr<Timeline> timeline;
  Nesting nesting;
  bool time_of_day = false;
  std::vector<std::string> notices;
  std::optional<pb::Summary> summary;
  std::string summary_line;
  std::string summary_json;

  const pb::Probe& ProbeOf(const Row& row) const {
    return header.probes(static_cast<int>(row.probe));
  }
};

// Makes a view that builds a Profile, and passes it to `take` when the trace ends. The options must
// have passed CheckView.
std::unique_ptr<View> MakeProfileView(const ViewOptions& options, Output& output,
                                      std::function<void(Profile)> take);

}  // namespace pmud
