#include "client/cli/option_values.h"

#include <algorithm>
#include <cstdlib>

#include "client/cli/option_conflicts.h"
#include "client/cli/unused_options.h"
#include "client/cli/value_options.h"
#include "common/clock.h"
#include "common/limits.h"
#include "common/near_matches.h"
#include "common/quantities.h"
#include "common/text.h"

#include "client/formats/formats.h"

namespace pmud {
namespace {

constexpr size_t kMaxRecordings = 4096;

using Parser = Result<uint64_t> (*)(std::string_view);

Result<uint64_t> ParseWithin(const char* flag, std::string_view text, Parser parse, uint64_t least,
                             uint64_t most, const char* unit = "") {
  const Result<uint64_t> value = parse(text);
  if (!value.ok()) return Fail("{}: {}.", flag, value.error().message);
  if (*value < least || *value > most) {
    return Fail("{} must be from {} to {}{}, not {}.", flag, WithCommas(least), WithCommas(most),
                unit, text);
  }
  return *value;
}

Result<Format> FormatNamed(std::string_view word) {
  NearMatches near(word);
  std::string names;
  for (const FormatRow& row : AllFormats()) {
    if (word == row.format.name) return row.format;
    near.Consider(row.format.name);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", row.format.name);
  }
  return Fail("--format has no \"{}\". {}", word,
              near.Suggestion(fmt::format("It takes {}.", names)));
}

// "-e a,b -e c" is a, b and c.
Result<std::vector<std::string>> Items(const char* flag, const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    const size_t before = items.size();
    for (const std::string_view part : Split(list, ',')) {
      for (const std::string_view word : Split(part, ' ')) items.emplace_back(word);
    }
    if (items.size() == before) return Fail("{} has an empty value.", flag);
  }
  return items;
}

Result<> ApplyNumbers(const OptionTexts& texts, Options& options) {
  if (texts.count) {
    PMUD_ASSIGN(options.view.max_samples,
                ParseWithin("-n", *texts.count, ParseCount, 1, INT64_MAX));
  }
  if (texts.duration) {
    PMUD_ASSIGN(options.duration_ns,
                ParseWithin("-d", *texts.duration, ParseDuration, 1, kMaxDurationNs, " ns"));
  }
  if (texts.slower_than) {
    // A bare number would be seconds, which few would mean.
    if (ParseNumber<uint64_t>(*texts.slower_than) > 0U)
      return Fail("--slower-than needs a unit, as in {0}us or {0}ms.", *texts.slower_than);
    PMUD_ASSIGN(options.slower_than_ns, ParseWithin("--slower-than", *texts.slower_than,
                                                    ParseDuration, 0, kMaxDurationNs, " ns"));
  }
  if (texts.slowest) {
    PMUD_ASSIGN(options.view.slowest,
                ParseWithin("--slowest", *texts.slowest, ParseCount, 1, kMaxSlowest));
  }
  if (options.command == Command::kTop) {
    PMUD_ASSIGN(options.view.interval_ns,
                ParseWithin("--interval", texts.interval.value_or("1s"), ParseDuration,
                            50 * kNsPerMs, kMaxDurationNs, " ns"));
  }
  if (texts.max_stack) {
    PMUD_ASSIGN(options.view.max_stack,
                ParseWithin("--max-stack", *texts.max_stack, ParseCount, 0, kMaxStackFrames));
  }
  if (texts.buffer) {
    PMUD_ASSIGN(options.buffer_bytes, ParseWithin("--buffer", *texts.buffer, ParseSize,
                                                  kMinBufferBytes, kMaxBufferBytes, " bytes"));
  }
  if (texts.sample) {
    std::string_view every = *texts.sample;
    if (every.starts_with("1/")) every.remove_prefix(2);
    if (!ParseCount(every).ok())
      return Fail("--sample takes 1/N, such as 1/100, not \"{}\".", *texts.sample);
    PMUD_ASSIGN(options.sample_every,
                ParseWithin("N of --sample", every, ParseCount, 1, UINT32_MAX));
  }
  if (texts.max_rate) {
    std::string_view rate = *texts.max_rate;
    if (rate.ends_with("/s")) rate.remove_suffix(2);
    PMUD_ASSIGN(options.max_rate, ParseWithin("--max-rate", rate, ParseCount, 1, UINT32_MAX));
  }
  return Ok{};
}

Result<std::optional<Moment>> ParseMoment(const char* flag,
                                          const std::optional<std::string>& text) {
  if (!text) return std::optional<Moment>();
  const bool is_absolute = text->starts_with('@');
  PMUD_ASSIGN(const uint64_t ns, ParseWithin(flag, text->substr(is_absolute ? 1 : 0), ParseDuration,
                                             0, INT64_MAX, " ns"));
  return std::optional(Moment{ns, is_absolute});
}

Result<> ApplySpans(const OptionTexts& texts, Options& options) {
  constexpr uint64_t kMiB = 1 << 20;
  PMUD_ASSIGN(options.replay.from, ParseMoment("--from", texts.from));
  PMUD_ASSIGN(options.replay.to, ParseMoment("--to", texts.to));
  if (texts.last) {
    PMUD_ASSIGN(options.window.last_ns,
                ParseWithin("--last", *texts.last, ParseDuration, 1, kMaxDurationNs, " ns"));
  }
  if (texts.window_size) {
    PMUD_ASSIGN(options.window.max_bytes,
                ParseWithin("--window-size", *texts.window_size, ParseSize, kMiB / 16,
                            65'536 * kMiB, " bytes"));
  }
  if (texts.backlog) {
    PMUD_ASSIGN(options.backlog_bytes, ParseWithin("--backlog", *texts.backlog, ParseSize,
                                                   kMinBacklogBytes, kMaxBufferBytes, " bytes"));
  }
  if (texts.max_bytes) {
    PMUD_ASSIGN(options.max_value_bytes, ParseWithin("--max-bytes", *texts.max_bytes, ParseSize, 1,
                                                     kMaxValueBytes, " bytes"));
  }
  return Ok{};
}

Result<> ApplyView(const OptionTexts& texts, Command command, ViewOptions& view) {
  PMUD_ASSIGN(view.format, FormatNamed(texts.format.value_or("text")));
  PMUD_ASSIGN(const std::vector<std::string> keys, Items("--by", texts.by));
  for (const std::string& key : keys) {
    if (key == "stack") {
      view.by.stack = true;
    } else if (key == "caller") {
      view.by.caller = true;
    } else if (key == "pid") {
      view.by.pid = true;
    } else if (key == "comm") {
      view.by.comm = true;
    } else if (key != "function" && std::ranges::count(view.by.values, key) == 0) {
      view.by.values.push_back(key);
    }
  }
  view.has_keys = !keys.empty();
  view.totals = !keys.empty() || !view.sum.empty() || view.slowest > 0 ||
                command == Command::kStat || command == Command::kTop ||
                command == Command::kDiff || view.format.shows_only_totals();
  if (command == Command::kOpenCl && !view.max_stack)
    view.max_stack = texts.wants_stack ? kDefaultMaxStack : 0;
  return Ok{};
}

Result<> ApplyEvents(const OptionTexts& texts, Options& options) {
  if (texts.events.empty()) return Ok{};
  PMUD_ASSIGN(std::vector<std::string> events, Items("-e", texts.events));
  if (std::erase(events, "none") > 0 && !events.empty()) {
    return Fail("-e has both none and {}. Keep one.", events.front());
  }
  if (events.size() > kMaxCounters) {
    return Fail("-e has {} events, and the limit is {}.", events.size(), kMaxCounters);
  }
  // Protobuf insists that a string be UTF-8.
  for (std::string& event : events) event = Printable(event);
  options.events = std::move(events);
  return Ok{};
}

Result<> ApplyTargets(const OptionTexts& texts, Options& options) {
  PMUD_ASSIGN(const std::vector<std::string> pids, Items("-p", texts.pids));
  for (const std::string& text : pids) {
    const std::optional<pid_t> pid = ParseNumber<pid_t>(text);
    if (!pid || *pid <= 0)
      return Fail("-p takes a process id, not \"{}\". Try -p $(pgrep -d, NAME).", text);
    options.pids.push_back(*pid);
  }
  if (pids.size() > kMaxTargets)
    return Fail("-p has {} processes, and the limit is {}.", pids.size(), kMaxTargets);
  return Ok{};
}

Result<> CheckOperands(const Options& options) {
  const Command command = options.command;
  const bool needs_spec = !options.reads_recordings() && !options.watches_session() &&
                          command != Command::kSessions && command != Command::kDoctor &&
                          command != Command::kEvents && command != Command::kOpenCl;
  if (!options.target_command.empty() && command != Command::kOpenCl &&
      (!needs_spec || command == Command::kList)) {
    return Fail("only probe, record, stat, top, opencl and explain take -- COMMAND.");
  }
  const size_t recordings = options.replay.recordings.size();
  if (command == Command::kReplay && recordings == 0)
    return Fail("a FILE is missing. Name a recording, or - for standard input.");
  if (command == Command::kDiff && recordings != 2)
    return Fail("diff takes two recordings, the earlier first, and got {}.", recordings);
  if (recordings > kMaxRecordings)
    return Fail("there are {} recordings, and the limit is {}.", recordings, kMaxRecordings);
  if (std::ranges::count(options.replay.recordings, "-") > 1)
    return Fail("standard input can be only one of the recordings.");
  if (needs_spec && options.specs.empty())
    return Fail("a SPEC is missing. Write FILE:function, as in libc:malloc.");
  if (options.specs.size() > kMaxSpecs) {
    return Fail("there are {} SPECs, and the limit is {}. Use a glob.", options.specs.size(),
                kMaxSpecs);
  }
  for (const std::string& spec : options.specs) {
    const bool has_where = spec.find(':') != std::string::npos || command == Command::kList;
    if (spec.empty() || !has_where || spec.starts_with(':') || spec.ends_with(':')) {
      return Fail(
          "\"{}\" is not a SPEC. Write FILE:function, as in libc:malloc, and put a command after "
          "--.",
          spec);
    }
  }
  return Ok{};
}

}  // namespace

Result<> ApplyOptionTexts(const OptionTexts& texts, Options& options) {
  if (const char* socket = std::getenv("PMUD_SOCKET");
      socket != nullptr && options.socket.empty()) {
    options.socket = socket;
  }
  if (options.output == "-") options.output.clear();
  options.has_format = texts.format.has_value();
  PMUD_TRY(CheckOperands(options));
  if (options.watches_session()) {
    options.session = ParseNumber<uint64_t>(texts.session.value_or("")).value_or(0);
    if (options.session == 0)
      return Fail("a session's ID is needed, as pmuclient sessions shows it.");
  }
  PMUD_TRY(ApplyNumbers(texts, options));
  PMUD_TRY(ApplySpans(texts, options));
  PMUD_TRY(ApplyView(texts, options.command, options.view));
  PMUD_TRY(CheckValueOptions(texts, options));
  PMUD_TRY(ApplyEvents(texts, options));
  PMUD_TRY(ApplyTargets(texts, options));
  PMUD_TRY(CheckConflicts(texts, options));
  PMUD_TRY(RefuseUnusedOptions(texts, options));
  if (options.returns) options.view.slowest = options.view.slowest_or_default();
  return Ok{};
}

}  // namespace pmud
