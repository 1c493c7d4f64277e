// A compiler may drop a result that no caller uses, and leave the debug info as it was. This tells
// from the code when that has certainly happened. There is an implementation for each processor.
#pragma once

#include <cstdint>
#include <string_view>

namespace pmud {

enum class ResultKind { kInteger, kFloat };

// `code` is a whole function with the default calling convention, and begins at `address`.
bool NeverSetsResult(std::string_view code, uint64_t address, ResultKind kind);

}  // namespace pmud
