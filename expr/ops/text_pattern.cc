#include "expr/ops/text_pattern.h"

#include "abi/ops.h"

namespace pmud {

TextPattern PatternOfLiteral(std::string_view literal, bool is_glob) {
  TextPattern pattern;
  bool is_escaped = false;
  for (const char c : literal) {
    if (c == '\\' && !is_escaped) {
      is_escaped = true;
      continue;
    }
    const bool may_be_wildcard = is_glob && !is_escaped;
    if (may_be_wildcard && c == '*') {
      pattern.push_back(PMUD_WILDCARD_ANY_TEXT);
    } else if (may_be_wildcard && c == '?') {
      pattern.push_back(PMUD_WILDCARD_ANY_BYTE);
    } else {
      pattern.push_back(static_cast<uint8_t>(c));
    }
    is_escaped = false;
  }
  pattern.push_back(PMUD_WILDCARD_END);
  return pattern;
}

std::string BytesOfLiteral(std::string_view literal) {
  const TextPattern pattern = PatternOfLiteral(literal, /*is_glob=*/false);
  return {pattern.begin(), pattern.end() - 1};
}

// fnmatch cannot do this, because it stops at a NUL and cannot tell of a text that was cut.
std::optional<bool> MatchPattern(std::span<const uint32_t> pattern, const Value& text) {
  if (!text.is_known()) return std::nullopt;
  struct Position {
    size_t pattern = 0;
    size_t text = 0;
  };
  Position at;
  // Where to try again if what follows the last * does not match.
  std::optional<Position> retry;
  for (;;) {
    const uint32_t wanted = pattern[at.pattern];
    if (wanted == PMUD_WILDCARD_ANY_TEXT) {
      ++at.pattern;
      if (pattern[at.pattern] == PMUD_WILDCARD_END) return true;
      retry = at;
    } else if (at.text == text.blob.size()) {
      if (text.state == pb::VALUE_CUT) return std::nullopt;
      return wanted == PMUD_WILDCARD_END;
    } else if (wanted == PMUD_WILDCARD_ANY_BYTE ||
               wanted == static_cast<uint8_t>(text.blob[at.text])) {
      ++at.pattern;
      ++at.text;
    } else if (retry) {
      ++retry->text;
      at = *retry;
    } else {
      return false;
    }
  }
}

}  // namespace pmud
