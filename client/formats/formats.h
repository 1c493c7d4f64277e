// The table of output formats. The parser of --format, the checks of other options against it
// and the choice of a view all read this one table.
// docs/design.md says how to add a format.
#pragma once

#include <memory>
#include <span>

#include "client/views/view_options.h"

namespace pmud {

namespace pb {
class Header;
}
class Output;
class View;
struct Profile;

struct FormatRow {
  using ViewMaker = std::unique_ptr<View> (*)(const ViewOptions& options, Output& output);
  using DiffWriter = void (*)(const Profile& before, const Profile& after,
                              const ViewOptions& options, Output& output);

  // Its name, and whether it shows hits or totals.
  Format format;

  // An option that asks for something that the format does not show is refused.
  bool shows_values = true;
  bool shows_counters = true;
  bool shows_why = true;
  bool shows_slowest = true;
  bool shows_top = false;
  bool shows_intervals = false;
  bool shows_time_of_day = false;
  // A binary format is not written to a terminal.
  bool is_binary = false;

  ViewMaker make_view = nullptr;
  // These two are null if `pmuclient opencl` or `pmuclient diff` does not offer the format.
  ViewMaker make_opencl_view = nullptr;
  DiffWriter write_diff = nullptr;
};

// The first row is the default format.
std::span<const FormatRow> AllFormats();

const FormatRow& RowOf(const Format& format);

// Whether a trace with this header is shown as OpenCL calls, rather than as plain probes.
bool ShowsOpenCl(const ViewOptions& options, const pb::Header& header);

// Makes the view that the options ask for. They must have passed CheckView. The view keeps a
// reference to `output`.
std::unique_ptr<View> MakeView(const ViewOptions& options, const pb::Header& header,
                               Output& output);

}  // namespace pmud
