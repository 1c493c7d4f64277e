#include "client/formats/formats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "client/formats/analyses.h"
#include "client/opencl/functions.h"
#include "client/opencl/views/opencl_views.h"
#include "client/views/csv/csv_views.h"
#include "client/views/diff/changes.h"
#include "client/views/events/event_views.h"
#include "client/views/profile/profile.h"
#include "client/views/profile/profile_formats.h"
#include "client/views/top/top_view.h"
#include "client/views/totals/stat_views.h"
#include "client/views/tree/tree_view.h"

namespace pmud {
namespace {

std::unique_ptr<View> MakeAnyTextView(const ViewOptions& options, Output& output) {
  if (options.is_top) return MakeTopView(options, output);
  if (options.interval_ns > 0) return MakeIntervalsView(options, output);
  return options.totals ? MakeStatTextView(options, output) : MakeTextView(options, output);
}

std::unique_ptr<View> MakeAnyJsonView(const ViewOptions& options, Output& output) {
  return options.totals ? MakeStatJsonView(options, output) : MakeJsonView(options, output);
}

std::unique_ptr<View> MakeAnyCsvView(const ViewOptions& options, Output& output) {
  return options.totals ? MakeTotalsCsvView(options, output) : MakeSamplesCsvView(options, output);
}

std::unique_ptr<View> MakeFoldedView(const ViewOptions& options, Output& output) {
  return MakeProfileView(options, output, [&output](const Profile& profile) {
    WriteFolded(profile, /*before=*/nullptr, output);
    Say(profile.summary_line);
  });
}

std::unique_ptr<View> MakeFlameGraphView(const ViewOptions& options, Output& output) {
  return MakeProfileView(options, output, [&output](const Profile& profile) {
    WriteFlameGraph(profile, /*before=*/nullptr, output);
    Say(profile.summary_line);
  });
}

std::unique_ptr<View> MakePprofView(const ViewOptions& options, Output& output) {
  return MakeProfileView(options, output, [&output](const Profile& profile) {
    WritePprof(profile, output);
    Say(profile.summary_line);
  });
}

void WriteFoldedDiff(const Profile& before, const Profile& after, const ViewOptions& /*options*/,
                     Output& output) {
  WriteFolded(after, &before, output);
}

void WriteFlameGraphDiff(const Profile& before, const Profile& after,
                         const ViewOptions& /*options*/, Output& output) {
  WriteFlameGraph(after, &before, output);
}

using Content = Format::Content;

// --help lists the formats in this order.
constexpr auto kFormats = std::to_array<FormatRow>({
    {
        .format = {.name = "text", .content = Content::kHitsOrTotals},
        .shows_top = true,
        .shows_intervals = true,
        .shows_time_of_day = true,
        .make_view = MakeAnyTextView,
        .make_opencl_view = MakeOpenClText,
        .write_diff = WriteChangesText,
    },
    {
        .format = {.name = "json", .content = Content::kHitsOrTotals},
        .shows_top = true,
        .shows_intervals = true,
        .shows_time_of_day = true,
        .make_view = MakeAnyJsonView,
        .make_opencl_view = MakeOpenClJson,
        .write_diff = WriteChangesJson,
    },
    {
        .format = {.name = "csv", .content = Content::kHitsOrTotals},
        .shows_slowest = false,
        .shows_top = true,
        .shows_intervals = true,
        .shows_time_of_day = true,
        .make_view = MakeAnyCsvView,
        .write_diff = WriteChangesCsv,
    },
    {
        .format = {.name = "perf", .content = Content::kHits},
        .shows_values = false,
        .shows_counters = false,
        .shows_why = false,
        .shows_time_of_day = true,
        .make_view = MakePerfView,
    },
    {
        .format = {.name = "stat", .content = Content::kTotals},
        .shows_top = true,
        .shows_intervals = true,
        .shows_time_of_day = true,
        .make_view = MakeAnyTextView,
        .make_opencl_view = MakeOpenClText,
        .write_diff = WriteChangesText,
    },
    {
        .format = {.name = "tree", .content = Content::kCallTree},
        .shows_values = false,
        .shows_counters = false,
        .shows_why = false,
        .shows_slowest = false,
        .make_view = MakeTreeView,
    },
    {
        .format = {.name = "folded", .content = Content::kProfile, .has_one_weight = true},
        .shows_slowest = false,
        .make_view = MakeFoldedView,
        .write_diff = WriteFoldedDiff,
    },
    {
        .format = {.name = "flamegraph",
                   .content = Content::kProfile,
                   .default_slowest = 10,
                   .has_timeline = true},
        .shows_time_of_day = true,
        .make_view = MakeFlameGraphView,
        .write_diff = WriteFlameGraphDiff,
    },
    {
        .format = {.name = "pprof", .content = Content::kProfile},
        .shows_slowest = false,
        .is_binary = true,
        .make_view = MakePprofView,
    },
    {
        .format = {.name = "perfetto", .content = Content::kHits},
        .make_view = MakePerfettoView,
        .make_opencl_view = MakeOpenClTimeline,
    },
});

}  // namespace

std::span<const FormatRow> AllFormats() { return kFormats; }

// Every Format is a copy of one in the table, so the search cannot fail.
const FormatRow& RowOf(const Format& format) {
  return *std::ranges::find(kFormats, format.name,
                            [](const FormatRow& row) { return row.format.name; });
}

bool ShowsOpenCl(const ViewOptions& options, const pb::Header& header) {
  if (header.subject() != kOpenClSubject) return false;
  if (RowOf(options.format).make_opencl_view == nullptr) return false;
  // Totals by a key are the same for OpenCL as for any other calls.
  const GroupBy& by = options.by;
  const bool has_keys = by.stack || by.caller || by.pid || by.tid || by.comm ||
                        !by.PlaceNames().empty() || !by.values.empty();
  return !has_keys && options.top_rows == 0 && options.sum.empty() && options.slowest == 0 &&
         options.interval_ns == 0;
}

std::unique_ptr<View> MakeView(const ViewOptions& options, const pb::Header& header,
                               Output& output) {
  if (IsAnalysis(header.subject())) return MakeAnalysisView(header.subject(), options, output);
  const FormatRow& row = RowOf(options.format);
  if (ShowsOpenCl(options, header)) return row.make_opencl_view(options, output);
  std::unique_ptr<View> view = row.make_view(options, output);
  // A format with one weight shows a counter only if the user has named it.
  const bool shows_counters = row.shows_counters && !options.format.has_one_weight;
  if (shows_counters && !header.counters().empty() && !header.why_software_counters().empty()) {
    view->OnNotice(fmt::format("{}: counting {}.", header.why_software_counters(),
                               fmt::join(header.counters(), " and ")));
  }
  return view;
}

}  // namespace pmud
