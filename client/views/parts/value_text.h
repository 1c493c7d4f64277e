// Captured values as JSON and for reading.
#pragma once

#include <string>

#include "trace/model.h"

namespace pmud {

// null or ? if it is unknown.
std::string JsonValue(const pb::Field& field, const Value& value);
std::string ValueText(const pb::Field& field, const Value& value);

// Of a value that is unknown.
std::string_view WhyUnknown(const pb::Field& field, const Value& value);

}  // namespace pmud
