#include "client/cli/unused_options.h"

#include <algorithm>
#include <cctype>

#include "expr/capture_syntax.h"

#include "client/formats/formats.h"

namespace pmud {
namespace {

// Null if neither was given. --max-stack 0 asks for no stack, and so for no inlined frame either.
const char* GivenStackOption(const ViewOptions& view) {
  if (view.max_stack) return *view.max_stack > 0 ? "--max-stack" : nullptr;
  return view.no_inline ? "--no-inline" : nullptr;
}

Result<> CheckOpenClStacks(const OptionTexts& texts, const Options& options) {
  const ViewOptions& view = options.view;
  if (texts.wants_stack && view.max_stack == 0U)
    return Fail("--stack and --max-stack 0 contradict each other. Keep one.");
  if (view.no_inline && !texts.wants_stack && !texts.max_stack)
    return Fail("--no-inline is about stacks. Add --stack.");
  if (view.max_stack > 0U && view.totals && options.recording.empty()) {
    return Fail("--format stat shows no stacks, so it has no use for {}. Use another format.",
                texts.wants_stack ? "--stack" : "--max-stack");
  }
  return Ok{};
}

Result<> CheckStacks(const OptionTexts& texts, const Options& options) {
  if (options.command == Command::kOpenCl) return CheckOpenClStacks(texts, options);
  const bool compares_stacks = options.command == Command::kDiff && !options.view.format.is_json();
  if (compares_stacks || options.watches_session()) return Ok{};
  return RefuseUnusedStackOptions(options.view);
}

// Whether `name` stands in `text` as a whole word.
bool Mentions(std::string_view text, std::string_view name) {
  const auto is_word_at = [text](size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    if ((at == 0 || !is_word_at(at - 1)) && !is_word_at(at + name.size())) return true;
  }
  return false;
}

// Whether a key, the sum, the filter or another capture names the value.
bool IsUsed(const Capture& capture, const Options& options) {
  const auto names_it = [&](const std::string& text) {
    return text != capture.source && Mentions(text, capture.name);
  };
  const auto is_key = [&](const std::string& key) { return Mentions(key, capture.name); };
  return std::ranges::any_of(options.view.by.values, is_key) || is_key(options.view.sum) ||
         Mentions(options.filter, capture.name) || std::ranges::any_of(options.captures, names_it);
}

bool ShowsEachValue(const Options& options) {
  const ViewOptions& view = options.view;
  if (!view.totals) return RowOf(view.format).shows_values || options.detach;
  return options.returns && view.slowest_or_default() > 0;
}

Result<> CheckValues(const OptionTexts& texts, const Options& options) {
  const ViewOptions& view = options.view;
  if (texts.max_bytes && options.captures.empty() && !options.all_args && options.filter.empty())
    return Fail("--max-bytes cuts captured values, and there are none. Add -a or --args.");
  if (ShowsEachValue(options)) return Ok{};
  const char* reason = view.totals ? "totals show a value only through --by, --sum or --slowest"
                                   : "--format perf shows no values";
  if (options.all_args && view.by.values.empty() && view.sum.empty() && options.filter.empty())
    return Fail("--args would have no effect: {}. Leave it out, or use probe's text.", reason);
  for (const std::string& source : options.captures) {
    PMUD_ASSIGN(const Capture capture, ParseCapture(source));
    if (!IsUsed(capture, options))
      return Fail("-a {} would have no effect: {}. Leave it out, or use it.", source, reason);
  }
  return Ok{};
}

Result<> CheckMarkers(const Options& options) {
  const bool has_only_markers = std::ranges::all_of(options.specs, [](const std::string& spec) {
    return spec.find(":usdt:") != std::string::npos;
  });
  if (options.uretprobe && !options.until.empty() && has_only_markers)
    return Fail("--uretprobe is for functions, and --until ends these markers. Leave it out.");
  return Ok{};
}

// Folded stacks have one number each.
Result<> CheckFolded(const Options& options) {
  const ViewOptions& view = options.view;
  const bool weighs_sum = !view.sum.empty() && (view.weight.empty() || view.weight == view.sum);
  if (!view.sum.empty() && !weighs_sum)
    return Fail("--format folded has one weight, and --sum and --weight name two. Keep one.");
  const bool weighs_counter =
      !weighs_sum && !view.weight.empty() && view.weight != "calls" && view.weight != "time";
  if (options.events && !options.events->empty() && !weighs_counter) {
    return Fail("--format folded has one weight. Add --weight {}, or leave out -e.",
                options.events->front());
  }
  return Ok{};
}

Result<> CheckFormatsOptions(const OptionTexts& texts, const Options& options) {
  const ViewOptions& view = options.view;
  if (texts.interval && !RowOf(view.format).can_be_redrawn)
    return Fail("--format {} is written once, at the end. Leave out --interval.", *texts.format);
  if (options.replay.realtime && view.totals)
    return Fail("--realtime paces single hits, and totals come at the end. Leave it out.");
  // Whoever attaches may choose another format.
  if (options.detach) return Ok{};
  if (texts.slowest && !RowOf(view.format).shows_slowest)
    return Fail("--format {} has no place for --slowest. Use flamegraph or text.", *texts.format);
  if (!RowOf(view.format).shows_counters && options.events && !options.events->empty())
    return Fail("--format perf shows no counters. Leave out -e, or use text or json.");
  return view.format.has_one_weight ? CheckFolded(options) : Ok{};
}

Result<> CheckQuiet(const Options& options) {
  const ViewOptions& view = options.view;
  const bool shapes_output = options.has_format || view.totals || view.max_stack ||
                             view.no_inline || !options.output.empty();
  if (!options.is_quiet || !shapes_output) return Ok{};
  return Fail("--quiet shows only the summary, on stderr. Give it only --record.");
}

}  // namespace

Result<> RefuseUnusedStackOptions(const ViewOptions& view) {
  const char* given = GivenStackOption(view);
  const bool shows_frames =
      !view.totals || view.keeps_stacks_apart() || view.by.caller || view.slowest > 0;
  if (given == nullptr || shows_frames) return Ok{};
  return Fail("{} is about stacks, and these totals have none. Add --by stack.", given);
}

Result<> RefuseUnusedOptions(const OptionTexts& texts, const Options& options) {
  PMUD_TRY(CheckQuiet(options));
  PMUD_TRY(CheckFormatsOptions(texts, options));
  PMUD_TRY(CheckStacks(texts, options));
  PMUD_TRY(CheckMarkers(options));
  return CheckValues(texts, options);
}

}  // namespace pmud
