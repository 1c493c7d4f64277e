// The form in which ops hold a string or a glob, as in `path == "/etc/hosts"` or `path ~ "/etc/*"`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model.h"

namespace pmud {

// Each entry is a byte or an enum pmud_wildcard, and the last is PMUD_WILDCARD_END.
using TextPattern = std::vector<uint32_t>;

// `literal` is as the parser left it. In a glob only * and ? are special.
TextPattern PatternOfLiteral(std::string_view literal, bool is_glob);
std::string BytesOfLiteral(std::string_view literal);

// Returns nothing if the text is unknown, or was cut before the part that would decide. This is the
// algorithm that bpf/values/patterns.h runs on the target's memory.
std::optional<bool> MatchPattern(std::span<const uint32_t> pattern, const Value& text);

}  // namespace pmud
