#include "client/cli/unused_options.h"

#include <cctype>

#include "client/formats/formats.h"
#include "expr/capture_syntax.h"

namespace pmud {
namespace {

Result<> RefuseOutputBesideQuiet(const Arguments& arguments, const OptionValues& values) {
  const ViewOptions& view = values.view;
  const bool shapes_output = arguments.format || view.totals || view.max_stack || view.no_inline ||
                             view.native || view.time_of_day || !values.output.empty();
  if (arguments.quiet && (shapes_output || view.wants_stacks))
    return Fail("--quiet shows only the summary, on stderr. Give it only --record.");
  return Ok{};
}

// For a format that has only one number for each stack.
Result<> RefuseSecondWeight(const OptionValues& values) {
  const ViewOptions& view = values.view;
  const bool weighs_sum = !view.sum.empty() && (view.weight.empty() || view.weight == view.sum);
  if (!view.sum.empty() && !weighs_sum) {
    return Fail("--format {} has one weight, and --sum and --weight name two. Keep one.",
                view.format.name);
  }
  const bool weighs_counter = !weighs_sum && !view.weight.empty() && view.weight != "calls" &&
                              view.weight != "time" && view.weight != "wall";
  const std::vector<std::string>& events = values.request.events;
  if (!events.empty() && !weighs_counter) {
    return Fail("--format {} has one weight. Add --weight {}, or leave out -e.", view.format.name,
                events.front());
  }
  return Ok{};
}

// With --why, that is the default.
bool WeighsWallTime(const ViewOptions& view) {
  return view.weight.empty() ? view.sum.empty() : view.weight == "wall";
}

Result<> RefuseWhatFormatLacks(const Arguments& arguments, const OptionValues& values) {
  const Format& format = values.view.format;
  const FormatRow& row = RowOf(format);
  if (arguments.interval && !row.shows_intervals)
    return Fail("--format {} is written once, at the end. Leave out --interval.", format.name);
  if (arguments.interval && arguments.detach)
    return Fail("--detach shows nothing at an --interval. Use record --detach, and replay -i.");
  if (arguments.time_of_day && arguments.detach)
    return Fail("--detach shows no times. Give --time-of-day to attach or stop.");
  if (arguments.time_of_day && !row.shows_time_of_day)
    return Fail("--format {} has no place for --time-of-day. Use text or json.", format.name);
  if (arguments.top && !row.shows_top)
    return Fail("--format {} has no rows for --top. Use text, json or csv.", format.name);
  if (arguments.realtime && values.view.totals)
    return Fail("--realtime paces single hits, and totals come at the end. Leave it out.");
  // Whoever attaches may choose another format.
  if (arguments.detach) return Ok{};
  if (arguments.slowest && !row.shows_slowest)
    return Fail("--format {} has no place for --slowest. Use flamegraph or text.", format.name);
  if (arguments.why && !row.shows_why)
    return Fail("--format {} has no place for --why. Use text, json or perfetto.", format.name);
  if (arguments.why && format.has_one_weight && !WeighsWallTime(values.view))
    return Fail("--format {} has one weight, and --why needs --weight wall.", format.name);
  if (!values.request.events.empty() && !row.shows_counters)
    return Fail("--format {} shows no counters. Leave out -e, or use text or json.", format.name);
  if (format.has_one_weight) return RefuseSecondWeight(values);
  return Ok{};
}

Result<> RefuseUnusedOpenClStacks(const Arguments& arguments, const ViewOptions& view) {
  if (arguments.stack && view.max_stack == 0U)
    return Fail("--stack and --max-stack 0 contradict each other. Keep one.");
  const char* hiding = view.option_that_hides_frames();
  if (hiding != nullptr && !arguments.stack && !arguments.max_stack && !view.wants_stacks)
    return Fail("{} is about stacks. Add --stack.", hiding);
  if (view.max_stack > 0U && view.totals && arguments.record.empty()) {
    return Fail("--format stat shows no stacks, so it has no use for {}. Use another format.",
                arguments.stack ? "--stack" : "--max-stack");
  }
  return Ok{};
}

Result<> RefuseUnusedStacks(const Arguments& arguments, const ViewOptions& view) {
  if (arguments.is(CommandName::kOpenCl)) return RefuseUnusedOpenClStacks(arguments, view);
  const bool is_plain_table = view.format.is_json() || view.format.name == "csv";
  const bool compares_stacks = arguments.is(CommandName::kDiff) && !is_plain_table;
  if (compares_stacks || arguments.watches_session()) return Ok{};
  return RefuseUnusedStackOptions(view);
}

// Returns null if neither was given. --max-stack 0 does not count: it asks for no stack, and so for
// no inlined frame either.
const char* GivenStackOption(const ViewOptions& view) {
  if (view.max_stack) return *view.max_stack > 0 ? "--max-stack" : nullptr;
  return view.option_that_hides_frames();
}

Result<> RefuseUretprobeForPairs(const SpecOptions& specs) {
  if (specs.uretprobe && !specs.until.empty())
    return Fail("--uretprobe is for functions that return, and --until makes pairs. Leave it out.");
  return Ok{};
}

// Whether `name` stands in `text` as a whole word.
bool Mentions(std::string_view text, std::string_view name) {
  const auto is_letter_at = [text](size_t at) {
    if (at >= text.size()) return false;
    return std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_';
  };
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const bool begins_word = at == 0 || !is_letter_at(at - 1);
    const bool ends_word = !is_letter_at(at + name.size());
    if (begins_word && ends_word) return true;
  }
  return false;
}

// Whether a key of --by, the sum, the filter or another capture names the captured value.
bool IsMentioned(const Capture& capture, const OptionValues& values) {
  for (const std::string& key : values.view.by.values) {
    if (Mentions(key, capture.name)) return true;
  }
  for (const std::string& other : values.specs.captures) {
    if (other != capture.source && Mentions(other, capture.name)) return true;
  }
  if (capture.source == values.request.key || Mentions(values.request.key, capture.name))
    return true;
  return Mentions(values.view.sum, capture.name) || Mentions(values.specs.filter, capture.name);
}

bool ShowsEachValue(const OptionValues& values) {
  const ViewOptions& view = values.view;
  // Beneath totals, the slowest calls are shown with their values.
  if (view.totals) return values.request.returns && view.slowest_or_default() > 0;
  return RowOf(view.format).shows_values || values.request.detach;
}

Result<> RefuseUnusedValues(const Arguments& arguments, const OptionValues& values) {
  const ViewOptions& view = values.view;
  const SpecOptions& specs = values.specs;
  const bool reads_values =
      !specs.captures.empty() || specs.all_args || !specs.filter.empty() || specs.pairs_by_key;
  if (arguments.max_bytes && !reads_values)
    return Fail("--max-bytes cuts captured values, and there are none. Add -a or --args.");
  if (ShowsEachValue(values)) return Ok{};
  const std::string reason = view.totals
                                 ? "totals show a value only through --by, --sum or --slowest"
                                 : fmt::format("--format {} shows no values", view.format.name);
  if (specs.all_args && view.by.values.empty() && view.sum.empty() && specs.filter.empty())
    return Fail("--args would have no effect: {}. Leave it out, or use probe's text.", reason);
  for (const std::string& source : specs.captures) {
    PMUD_ASSIGN(const Capture capture, ParseCapture(source));
    if (!IsMentioned(capture, values))
      return Fail("-a {} would have no effect: {}. Leave it out, or use it.", source, reason);
  }
  return Ok{};
}

}  // namespace

Result<> RefuseUnusedStackOptions(const ViewOptions& view) {
  const char* given = GivenStackOption(view);
  const bool shows_frames = !view.totals || view.keeps_stacks_apart() || view.by.caller ||
                            view.slowest > 0 || view.opens_to_stacks || view.why;
  if (given == nullptr || shows_frames) return Ok{};
  return Fail("{} is about stacks, and these totals have none. Add --by stack.", given);
}

Result<> RefuseUnusedOptions(const Arguments& arguments, const OptionValues& values) {
  PMUD_TRY(RefuseOutputBesideQuiet(arguments, values));
  PMUD_TRY(RefuseWhatFormatLacks(arguments, values));
  PMUD_TRY(RefuseUnusedStacks(arguments, values.view));
  PMUD_TRY(RefuseUretprobeForPairs(values.specs));
  return RefuseUnusedValues(arguments, values);
}

}  // namespace pmud
