// --format csv: one table with a line of headings, for a spreadsheet. Times are in nanoseconds.
// Nothing else is in the output, so the summary goes to stderr.
#pragma once

#include <memory>

#include "client/views/view.h"

namespace pmud {

struct Profile;

std::unique_ptr<View> MakeSamplesCsvView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeTotalsCsvView(const ViewOptions& options, Output& output);
void WriteChangesCsv(const Profile& before, const Profile& after, const ViewOptions& options,
                     Output& output);

}  // namespace pmud
