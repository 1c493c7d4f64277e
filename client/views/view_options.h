// How the user wants a trace to be shown. The command line fills these in, and the views obey them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

class CommandTerminal;

// What a view must know of the chosen --format. The table in client/formats has one for each
// format. The defaults describe the default format.
struct Format {
  enum class Content {
    kHitsOrTotals,  // Each hit, unless an option such as --by asks for totals.
    kHits,
    kTotals,
    kProfile,   // Totals for each stack.
    kCallTree,  // Totals for each path of calls, which the view works out from each call.
  };

  std::string_view name = "text";
  Content content = Content::kHitsOrTotals;
  // Whether a profile has only one number for each stack, which is the one that --weight chooses.
  bool has_one_weight = false;
  // How many of the slowest calls it shows if --slowest is not given.
  uint32_t default_slowest = 0;
  // Whether a profile also shows when its calls were made.
  bool has_timeline = false;

  bool is_text() const { return name == "text"; }
  bool is_json() const { return name == "json"; }
  bool is_profile() const { return content == Content::kProfile; }
  bool is_call_tree() const { return content == Content::kCallTree; }
  bool shows_only_hits() const { return content == Content::kHits; }
  bool shows_only_totals() const { return content == Content::kTotals || is_profile(); }
};

// The keys of --by. Totals are always kept apart by function too.
struct GroupBy {
  bool stack = false;
  bool caller = false;
  bool pid = false;
  bool tid = false;
  bool comm = false;
  // These four are called places, since they say where a thread runs.
  bool host = false;
  bool pod_namespace = false;
  bool pod = false;
  bool container = false;
  // The names of captured values.
  std::vector<std::string> values;

  bool needs_containers() const { return pod_namespace || pod || container; }
  // The names of the places that are keys, from the largest to the smallest.
  std::vector<std::string> PlaceNames() const;
  // Makes places of the `values` that are named like one, unless a value is captured by that name.
  void TakePlaces(const std::function<bool(const std::string&)>& is_captured);

  // The fewest frames of each stack that these keys need.
  uint32_t frames_needed() const {
    if (caller) return 2;
    return stack ? 1 : 0;
  }
};

// A span on the samples' clock. It has `from_ns`, but not `to_ns`.
struct TimeRange {
  uint64_t from_ns = 0;
  uint64_t to_ns = UINT64_MAX;
};

struct ViewOptions {
  Format format;
  // Whether to show rows of totals rather than a line for each hit.
  bool totals = false;
  // Whether the user gave --by. If not, a trace that has only totals is shown by its own keys.
  bool has_keys = false;
  GroupBy by;
  // The captured value to add up, if any.
  std::string sum;
  // What a stack's width stands for in a profile. It is empty for the default.
  std::string weight;
  // If this is not 0, only so many of the largest rows are shown.
  uint32_t top_rows = 0;
  // How many of the slowest calls to show beneath the totals.
  uint32_t slowest = 0;
  // If this is not 0, there are totals for each interval of this length.
  uint64_t interval_ns = 0;
  // Whether this is the table of `top`, whose totals run on from one interval to the next.
  bool is_top = false;
  // Whether `top` takes over the terminal, and whether it then shows the stacks of an opened row.
  bool has_screen = false;
  bool opens_to_stacks = false;
  // The terminal that the traced command has meanwhile, if there is a command.
  std::shared_ptr<CommandTerminal> command_terminal;
  // A replay sets this to the time that it covers. Its intervals are counted from the start of
  // that.
  std::optional<TimeRange> replayed;
  // If this is not 0, the kernel's totals are read this often, to give a profile its timeline.
  uint64_t slice_ns = 0;
  bool time_of_day = false;
  // Where these three are unset, the trace's own settings hold.
  std::optional<uint32_t> max_stack;
  bool no_inline = false;
  std::optional<uint64_t> max_samples;
  // Leave out the frames of interpreters.
  bool native = false;
  // Whether the user gave --why. A trace that explains its calls is shown so either way.
  bool why = false;
  // Whether the user gave -g, which a trace without stacks cannot obey.
  bool wants_stacks = false;
  // Where the OpenCL views save programs. It is empty if they save none.
  std::string dump_folder;
  // The views of leaks leave out the blocks that are younger than this.
  uint64_t older_than_ns = 0;

  // The value for `slowest` once the trace is known to have whole calls.
  uint32_t slowest_or_default() const { return slowest > 0 ? slowest : format.default_slowest; }
  // Returns null if none is given.
  const char* option_that_hides_frames() const {
    if (no_inline) return "--no-inline";
    return native ? "--native" : nullptr;
  }
  bool keeps_stacks_apart() const { return by.stack || format.is_profile(); }
};

}  // namespace pmud
