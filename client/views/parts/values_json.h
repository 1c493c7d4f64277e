// Sorts a sample's values into the keys of its JSON: args, retval, results, contents, missing and
// cut. The first two hold only numbers, text and arrays of those.
#pragma once

#include <string>

#include "trace/model.h"

namespace pmud {

// Each key that it appends has a comma before it.
void AppendValuesJson(const pb::Header& header, const Sample& sample, std::string& out);

}  // namespace pmud
