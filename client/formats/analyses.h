// The table of the analyses, which are `leaks` and `locks`. A trace that one of them made has its
// name as the subject of its header, and is always shown by its view.
#pragma once

#include <memory>
#include <string_view>

#include "client/views/view_options.h"
#include "common/result.h"

namespace pmud {

class Output;
class View;

bool IsAnalysis(std::string_view subject);

// Fails unless the analysis of that name can obey the options.
Result<> CheckAnalysisView(std::string_view subject, const ViewOptions& options);

// The options must have passed CheckAnalysisView.
std::unique_ptr<View> MakeAnalysisView(std::string_view subject, const ViewOptions& options,
                                       Output& output);

}  // namespace pmud
