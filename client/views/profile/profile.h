// A whole trace as totals for each stack: what flame graphs, pprof files and diffs are made from.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/views/view.h"
#include "trace/totals/histogram.h"

namespace pmud {

// Something that stacks can be measured in.
struct Weight {
  enum class Source { kCount, kTime, kSum, kCounter };

  std::string name;
  Source source = Source::kCount;
  int counter = 0;
  bool is_time = false;
  // A call's includes that of the probed calls within it.
  bool is_inclusive = false;
};

// The first is the count.
std::vector<Weight> WeightsOf(const ViewOptions& options, const pb::Header& header);
Result<size_t> ChosenWeight(const ViewOptions& options, const std::vector<Weight>& weights);

struct Profile {
  struct Frame {
    std::string name;  // never empty
    std::string file;
    uint32_t line = 0;
    std::string module;
    std::string build_id;
    uint64_t address = 0;
    bool is_inlined = false;

    auto operator<=>(const Frame&) const = default;
  };
  // A key of --by, and its value for reading and as JSON.
  struct Label {
    std::string key;
    std::string text;
    std::string json;

    auto operator<=>(const Label&) const = default;
  };
  struct Row {
    uint32_t probe = 0;
    std::vector<Label> labels;
    std::vector<uint32_t> frames;  // innermost first; only the probed function if there is no stack
    bool is_cut = false;
    uint64_t count = 0;
    // One for each of `weights`. Of calls, all but the count are of those that returned.
    std::vector<std::optional<uint64_t>> values;
    // The same without the probed calls within, so that the rows add up to the whole.
    std::vector<uint64_t> self;
    std::optional<uint32_t> tail_caller;
    Histogram durations;
    uint64_t overhead_ns = 0;
  };

  std::string name;
  pb::Header header;
  std::vector<Weight> weights;
  size_t chosen_weight = 0;
  std::vector<Frame> frames;
  std::vector<Row> rows;
  // JSON objects, the slowest first.
  std::vector<std::string> slowest;
  std::vector<std::string> notices;
  std::optional<pb::Summary> summary;
  std::string summary_line;
  std::string summary_json;

  const pb::Probe& ProbeOf(const Row& row) const {
    return header.probes(static_cast<int>(row.probe));
  }
};

// The options have passed CheckView. `take` is called at the trace's end.
std::unique_ptr<View> MakeProfileView(const ViewOptions& options, Output& output,
                                      std::function<void(Profile)> take);

}  // namespace pmud
