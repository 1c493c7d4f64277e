// Parses the expressions of --if, --trigger and -a into a tree. They are C's expressions, plus
// strings, numbers with a unit (2ms, 4K), and ~ for matching a glob:
//
//   PMUD_ASSIGN(const Expression filter, ParseFilter(R"(size > 4K && path ~ "/etc/*")"));
//
// The tree has no meaning yet. compile/expression_compiler.h checks it and turns it into ops. Those
// run in the kernel (bpf/values/values.h) or on a recorded sample (ops/op_runner.h).
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace pmud {

// An Error with this code is the user's mistake. Each line of its message is safe to print.
inline constexpr int kWrongUsage = EDOM;

// Returns an error of three lines: the message, the source, and a caret under its byte `at`.
Error ErrorInSource(std::string_view source, size_t at, std::string_view message);

struct Expression {
  enum class Kind { kInteger, kReal, kString, kName, kMember, kIndex, kLength, kUnary, kBinary };

  Kind kind = Kind::kInteger;
  // The offset in the source at which an error about this part points.
  size_t at = 0;
  // The string, the name, the member's name or the operator. In a string, a backslash stands before
  // each character that was escaped and that a glob might otherwise take for a wildcard.
  std::string text;
  uint64_t integer = 0;
  double real = 0;
  std::vector<Expression> operands;
  // The height of the tree is limited, so that the code that walks it cannot overflow its stack.
  int height = 1;

  bool is_literal() const {
    return kind == Kind::kInteger || kind == Kind::kReal || kind == Kind::kString;
  }
};

// Reads as much of `source` from `at` as is an expression, and moves `at` to the next token.
Result<Expression> ParseExpression(std::string_view source, size_t& at);

// Fails unless all of `source` is one expression.
Result<Expression> ParseFilter(std::string_view source);

// Returns the identifier that `text` begins with, which may be empty.
std::string_view LeadingName(std::string_view text);

}  // namespace pmud
