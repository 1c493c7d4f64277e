// Formats a captured value, as JSON or as text. Every kind of pb::Field is rendered here, so a new
// kind needs a case in value_text.cc.
#pragma once

#include <string>

#include "trace/model.h"

namespace pmud {

// An unknown value is null in JSON. In text it is "?", or "null" if a null pointer was the cause.
std::string JsonValue(const pb::Field& field, const Value& value);
std::string ValueText(const pb::Field& field, const Value& value);
// As ValueText, followed by the reason for the first "?" in it.
std::string ExplainedValueText(const pb::Field& field, const Value& value);

// Escapes a buffer's own backslashes, so that every \xNN in the output stands for one byte.
std::string WithEscapedBackslashes(std::string_view bytes);

// Whether some of the value is left out because of a limit.
bool IsValueCut(const pb::Field& field, const Value& value);

// Explains an unknown value, in words for the user.
std::string_view WhyUnknown(const pb::Field& field, const Value& value);

}  // namespace pmud
