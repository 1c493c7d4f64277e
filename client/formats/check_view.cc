#include "client/formats/check_view.h"

#include <algorithm>

#include "client/formats/analyses.h"
#include "client/formats/formats.h"
#include "client/leaks/leaks_view.h"
#include "client/views/profile/profile.h"
#include "common/near_matches.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

Error TraceLacks(std::string_view message) { return {Printable(message), kWrongUsage}; }

// Returns the field of this name from each probe that has one.
std::vector<const pb::Field*> FieldsNamed(const pb::Header& header, std::string_view name) {
  std::vector<const pb::Field*> fields;
  for (const pb::Probe& probe : header.probes()) {
    for (const pb::Field& field : probe.fields()) {
      if (field.name() == name) fields.push_back(&field);
    }
  }
  return fields;
}

Error NoSuchValue(const char* flag, const std::string& name, const pb::Header& header) {
  NearMatches near(name);
  for (const pb::Probe& probe : header.probes()) {
    for (const pb::Field& field : probe.fields()) near.Consider(field.name());
  }
  return TraceLacks(fmt::format("this trace has no value \"{}\" for {}. {}", name, flag,
                                near.Suggestion("Record it with -a.")));
}

Result<> CheckTraceHasValues(const ViewOptions& options, const pb::Header& header) {
  for (const std::string& name : options.by.values) {
    if (FieldsNamed(header, name).empty()) return NoSuchValue("--by", name, header);
  }
  if (options.sum.empty()) return Ok{};
  const std::vector<const pb::Field*> fields = FieldsNamed(header, options.sum);
  if (fields.empty()) return NoSuchValue("--sum", options.sum, header);
  const bool has_number =
      std::ranges::any_of(fields, [](const pb::Field* field) { return !IsBlob(*field); });
  if (has_number) return Ok{};
  return TraceLacks(
      fmt::format("--sum needs a number, and \"{}\" is none. Try --by.", options.sum));
}

Result<> CheckTraceHasStacks(const ViewOptions& options, const pb::Header& header) {
  const uint32_t frames = std::min(header.max_stack(), options.max_stack.value_or(UINT32_MAX));
  if (frames < options.by.frames_needed()) {
    return TraceLacks(
        "this trace has too few frames for --by. Record it with a larger --max-stack.");
  }
  if (header.max_stack() > 0 || header.why().max_stack() > 0 || options.max_stack == 0U)
    return Ok{};
  if (options.wants_stacks)
    return TraceLacks("this trace has no stacks. Leave out -g, or record it with them.");
  const char* given = options.max_stack ? "--max-stack" : options.option_that_hides_frames();
  if (given == nullptr) return Ok{};
  return TraceLacks(
      fmt::format("this trace has no stacks. Leave out {}, or record it with them.", given));
}

}  // namespace

void ResolveThreadKeys(const pb::Header& header, GroupBy& by) {
  const auto is_captured = [&](const std::string& name) {
    return !FieldsNamed(header, name).empty();
  };
  by.TakePlaces(is_captured);
  if (!is_captured("tid") && std::erase(by.values, "tid") > 0) by.tid = true;
}

Result<> CheckView(const ViewOptions& options, const pb::Header& header) {
  PMUD_TRY(CheckTraceHasStacks(options, header));
  if (options.older_than_ns > 0 && header.subject() != kLeaksSubject)
    return TraceLacks("--older-than needs a recording of pmuclient leaks.");
  if (IsAnalysis(header.subject())) return CheckAnalysisView(header.subject(), options);
  PMUD_TRY(CheckTraceHasValues(options, header));
  if (options.by.needs_containers() && !header.names_containers()) {
    return TraceLacks(
        "this trace does not say which containers its samples are from. It was made by an older "
        "pmud, or without cgroups of version 2.");
  }
  if (options.slowest > 0 && !header.has_returns())
    return TraceLacks("this trace has no durations for --slowest. Record it with -r.");
  const bool shows_times = !options.totals || options.interval_ns > 0 || options.slowest > 0;
  if (options.time_of_day && !shows_times && !options.format.is_profile())
    return TraceLacks("these totals have no times for --time-of-day. Add -i 1s, or leave it out.");
  if (options.format.is_call_tree() && !header.has_returns())
    return TraceLacks("this trace has no whole calls for --format tree. Record it with -r.");
  if (options.format.is_call_tree() && header.pairs_by_key())
    return TraceLacks("pairs of --key span threads, so they form no tree. Use --format stat.");
  if (options.why && !header.has_why())
    return TraceLacks("this trace does not say where the time went. Record it with --why.");
  if (!options.dump_folder.empty() && !ShowsOpenCl(options, header)) {
    return TraceLacks(
        "--dump needs a recording of pmuclient opencl, shown as text, json, stat or perfetto.");
  }
  PMUD_TRY(ChosenWeight(options, WeightsOf(options, header)));
  return Ok{};
}

}  // namespace pmud
