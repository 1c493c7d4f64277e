// Parses a capture, which is what follows -a: [NAME=]EXPR[:TYPE][@return].
//
//   PMUD_ASSIGN(const Capture capture, ParseCapture("data=arg1:bytes[arg2]"));
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/limits.h"
#include "expr/expression.h"
#include "proto/trace.pb.h"

namespace pmud {

struct Capture {
  std::string source;
  // If there is no NAME, this is EXPR as it was written.
  std::string name;
  Expression value;

  // Only its kind, bytes, is_array and is_list are set.
  std::optional<pb::Field> type;
  size_t type_at = 0;                 // the offset of TYPE in the source
  std::optional<Expression> count;    // the N of TYPE[N]
  std::optional<Expression> lengths;  // the L of strs[N, L]
  uint32_t row_length = 0;            // the M of strs[N][M]

  bool at_return = false;
};

// A length is refused if it is a literal that makes the value larger than `max_bytes`.
Result<Capture> ParseCapture(std::string_view source, uint64_t max_bytes = kMaxValueBytes);

// Returns 3 for "arg3", and nothing for a name of any other form.
std::optional<uint32_t> ArgumentNumber(std::string_view name);

inline constexpr std::string_view kRetvalName = "retval";
// This stands for all the results of a Go function.
inline constexpr std::string_view kResultsName = "results";
// This stands for the last of them, if its type is error.
inline constexpr std::string_view kGoErrorName = "error";

}  // namespace pmud
