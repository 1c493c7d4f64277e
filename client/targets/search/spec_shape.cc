#include "client/targets/search/spec_shape.h"

#include <unistd.h>

#include "common/os/system_lookup.h"
#include "common/text.h"

namespace pmud {

bool LacksFile(const std::string& spec) {
  const size_t separator = SeparatorOf(spec);
  if (separator == std::string::npos || spec.starts_with("usdt:")) return true;
  const std::string_view before = BaseName(std::string_view(spec).substr(0, separator));
  const std::string_view after = std::string_view(spec).substr(separator + 1);
  const bool is_source_line = ParseNumber<uint64_t>(after) &&
                              before.find('.') != std::string_view::npos &&
                              before.find(".so") == std::string_view::npos;
  return after.starts_with(':') || is_source_line;
}

bool IsFileGlob(const std::string& file) {
  return HasWildcards(file) && access(file.c_str(), F_OK) != 0;
}

bool HasWildcards(const std::string& where) {
  return where.find_first_of("*?[") != std::string::npos;
}

}  // namespace pmud
