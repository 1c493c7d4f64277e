// Shows a trace of `pmuclient locks`: the time spent waiting, by lock and stack, and who held each.
#pragma once

#include <memory>
#include <vector>

#include "client/analysis/analysis_view.h"

namespace pmud {

// The header of such a trace has this subject.
inline constexpr const char* kLocksSubject = "locks";

std::vector<Weight> WeightsOfLocks();

std::unique_ptr<View> MakeLocksView(const ViewOptions& options, Output& output,
                                    ProfileWriter write_profile);

}  // namespace pmud
