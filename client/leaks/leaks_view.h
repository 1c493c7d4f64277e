// Shows a trace of `pmuclient leaks`: the memory that was allocated and not freed, by stack.
#pragma once

#include <memory>
#include <vector>

#include "client/analysis/analysis_view.h"

namespace pmud {

// The header of such a trace has this subject.
inline constexpr const char* kLeaksSubject = "leaks";

std::vector<Weight> WeightsOfLeaks();

std::unique_ptr<View> MakeLeaksView(const ViewOptions& options, Output& output,
                                    ProfileWriter write_profile);

}  // namespace pmud
