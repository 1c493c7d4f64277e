// What follows -a: [NAME=]EXPR[:TYPE][@return].
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/expression.h"
#include "proto/trace.pb.h"

namespace pmud {

struct Capture {
  std::string source;
  std::string name;  // EXPR as written, if there is no NAME
  Expression value;

  std::optional<pb::Field> type;  // only its kind, bytes and is_array
  size_t type_at = 0;
  std::optional<Expression> count;  // the N of TYPE[N]

  bool at_return = false;
};

Result<Capture> ParseCapture(std::string_view source);

// 3 for "arg3".
std::optional<uint32_t> ArgumentNumber(std::string_view name);

inline constexpr std::string_view kRetvalName = "retval";

}  // namespace pmud
