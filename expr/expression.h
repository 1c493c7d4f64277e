// The expressions of --if and -a, parsed but not yet given a meaning. They are C's, with strings,
// numbers that may have a unit (2ms, 4K), and ~ for matching a glob.
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace pmud {

// The code of an Error that is the user's mistake. Each of its lines is safe to print.
inline constexpr int kWrongUsage = EDOM;

// The message, the source, and a caret under the byte `at`.
Error FaultAt(std::string_view source, size_t at, std::string_view message);

struct Expression {
  enum class Kind { kInteger, kReal, kString, kName, kMember, kIndex, kUnary, kBinary };

  Kind kind = Kind::kInteger;
  size_t at = 0;     // in the source
  std::string text;  // the string, name, member or operator
  uint64_t integer = 0;
  double real = 0;
  std::vector<Expression> operands;
  int height = 1;
};

// Reads as much of `source` from `at` as is an expression, and moves `at` to the next token.
Result<Expression> ParseExpression(std::string_view source, size_t& at);

// All of `source` must be one.
Result<Expression> ParseFilter(std::string_view source);

// The identifier that `text` begins with. It may be empty.
std::string_view LeadingName(std::string_view text);

}  // namespace pmud
