// Chooses the view for a format and a trace.
#include "client/opencl/api.h"
#include "client/opencl/views.h"
#include "client/views/profile.h"
#include "client/views/profile_formats.h"
#include "common/expression.h"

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

}  // namespace

Result<> CheckView(const ViewOptions& options, const pb::Header& header) {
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
