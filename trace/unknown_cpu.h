// What a sample has for its CPU where that is not known. With --fast on arm64, it is known only of
// a thread that has registered for rseq.
#pragma once

#include <cstdint>

namespace pmud {

inline constexpr uint32_t kUnknownCpu = 0xffff;

}  // namespace pmud
