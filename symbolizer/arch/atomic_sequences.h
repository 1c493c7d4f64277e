// Finds the instructions that lie between an exclusive load and its store.
//
// Any trap or store in between may make the exclusive store fail. The program then tries again, so
// with a probe there it would never get on.
#pragma once

#include <cstddef>
#include <string_view>

namespace pmud {

// `at` is the place of the instruction in `code`.
bool IsInAtomicSequence(std::string_view code, size_t at);

}  // namespace pmud
