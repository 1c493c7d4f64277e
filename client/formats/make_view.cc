// Chooses the view for a format and a trace.
#include <algorithm>

#include "client/opencl/api.h"
#include "client/opencl/views.h"
#include "client/views/profile/profile.h"
#include "client/views/profile/profile_formats.h"
#include "common/near_matches.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// Totals by a key, and profiles, are the same for OpenCL as for any other calls.
bool ShowsOpenCl(const ViewOptions& options, const pb::Header& header) {
  const GroupBy& by = options.by;
  const bool has_keys = by.stack || by.caller || by.pid || by.comm || by.host ||
                        !by.values.empty() || !options.sum.empty() || options.slowest > 0;
  return header.subject() == kOpenClSubject && !has_keys && !IsProfile(options.format) &&
         options.format != Format::kPerf;
}

Error Lacks(std::string_view what) { return {Printable(what), kWrongUsage}; }

// Each probe's field of this name.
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
  return Lacks(fmt::format("this trace has no value \"{}\" for {}. {}", name, flag,
                           near.Suggestion("Record it with -a.")));
}

Result<> CheckValues(const ViewOptions& options, const pb::Header& header) {
  for (const std::string& name : options.by.values) {
    if (FieldsNamed(header, name).empty()) return NoSuchValue("--by", name, header);
  }
  if (options.sum.empty()) return Ok{};
  const std::vector<const pb::Field*> fields = FieldsNamed(header, options.sum);
  if (fields.empty()) return NoSuchValue("--sum", options.sum, header);
  if (std::ranges::all_of(fields, [](const pb::Field* field) { return IsBlob(*field); }))
    return Lacks(fmt::format("--sum needs a number, and \"{}\" is none. Try --by.", options.sum));
  return Ok{};
}

Result<> CheckStacks(const ViewOptions& options, const pb::Header& header) {
  const uint32_t frames = std::min(header.max_stack(), options.max_stack.value_or(UINT32_MAX));
  if (frames < (options.by.caller ? 2 : (options.by.stack ? 1 : 0)))
    return Lacks("this trace has too few frames for --by. Record it with a larger --max-stack.");
  if (header.max_stack() > 0 || options.max_stack == 0U) return Ok{};
  if (!options.max_stack && !options.no_inline) return Ok{};
  return Lacks(fmt::format("this trace has no stacks. Leave out {}, or record it with them.",
                           options.max_stack ? "--max-stack" : "--no-inline"));
}

}  // namespace

void TakeHostKey(const pb::Header& header, GroupBy& by) {
  if (FieldsNamed(header, "host").empty() && std::erase(by.values, "host") > 0) by.host = true;
}

Result<> CheckView(const ViewOptions& options, const pb::Header& header) {
  PMUD_TRY(CheckStacks(options, header));
  PMUD_TRY(CheckValues(options, header));
  if (options.slowest > 0 && !header.has_returns())
    return Lacks("this trace has no durations for --slowest. Record it with -r.");
  if (!options.dump_folder.empty() && !ShowsOpenCl(options, header)) {
    return Error{
        "--dump needs a recording of pmuclient opencl, shown as text, json, stat or perfetto.",
        kWrongUsage};
  }
  PMUD_TRY(ChosenWeight(options, WeightsOf(options, header)));
  return Ok{};
}

std::unique_ptr<View> MakeView(const ViewOptions& options, const pb::Header& header,
                               Output& output) {
  if (ShowsOpenCl(options, header)) {
    if (options.format == Format::kPerfetto) return MakeOpenClTimeline(options, output);
    return (options.format == Format::kJson ? MakeOpenClJson : MakeOpenClText)(options, output);
  }
  if (IsProfile(options.format)) {
    return MakeProfileView(options, output, [format = options.format, &output](Profile profile) {
      if (format == Format::kFolded) WriteFolded(profile, nullptr, output);
      if (format == Format::kFlameGraph) WriteFlameGraph(profile, nullptr, output);
      if (format == Format::kPprof) WritePprof(profile, output);
      Say(profile.summary_line);
    });
  }
  if (options.format == Format::kPerf) return MakePerfView(options, output);
  if (options.format == Format::kPerfetto) return MakePerfettoView(options, output);
  if (options.format == Format::kJson)
    return (options.totals ? MakeStatJsonView : MakeJsonView)(options, output);
  if (options.interval_ns > 0) return MakeTopView(options, output);
  return (options.totals ? MakeStatTextView : MakeTextView)(options, output);
}

}  // namespace pmud
