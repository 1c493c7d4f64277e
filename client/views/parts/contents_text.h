// Formats what a container, an enum or a struct holds, as JSON or as text.
#pragma once

#include <string>
#include <vector>

#include "trace/contents.h"

namespace pmud {

// What is unknown is null in JSON, and so is nil. UnknownPartsOf tells them apart.
std::string ContentsJson(const Contents::Node& node);
std::string ContentsText(const Contents::Node& node);

// Whether it is one number or one string, which JSON has beside the values that have no contents.
bool IsSingleValue(const pb::Field& type);

struct UnknownPart {
  // Such as "ids[2].name".
  std::string path;
  std::string_view why;
};

// `name` is that of the whole.
std::vector<UnknownPart> UnknownPartsOf(const Contents::Node& node, const std::string& name);

}  // namespace pmud
