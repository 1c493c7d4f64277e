// What follows -a: [NAME=]EXPR[:TYPE][@return].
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
  std::string name;  // EXPR as written, if there is no NAME
  Expression value;

  std::optional<pb::Field> type;  // only its kind, bytes, is_array and is_list
  size_t type_at = 0;
  std::optional<Expression> count;    // the N of TYPE[N]
  std::optional<Expression> lengths;  // the L of strs[N, L]
  uint32_t row_length = 0;            // the M of strs[N][M]

  bool at_return = false;
};

// A length that is plainly over `max_bytes` is refused.
Result<Capture> ParseCapture(std::string_view source, uint64_t max_bytes = kMaxValueBytes);

// 3 for "arg3".
std::optional<uint32_t> ArgumentNumber(std::string_view name);

inline constexpr std::string_view kRetvalName = "retval";

}  // namespace pmud
