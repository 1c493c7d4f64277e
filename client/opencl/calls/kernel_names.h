// clCreateKernelsInProgram returns handles without names, in an order that the standard leaves
// open, and a program need never ask which is which. But a driver's kernel object usually points to
// its name. So the strings that its first words point to are captured, and this picks among them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

// `words` has kKernelWords for each kernel. A word is taken for the name if it gives each kernel an
// identifier of its own, if `program` has one of those as a name, and if no other word does so with
// other names. Returns the names of the first kernels, which may be none. With `is_count_known`,
// it is all or none.
std::vector<std::string> NamesFromWords(std::span<const std::optional<std::string_view>> words,
                                        std::string_view program, bool is_count_known);

}  // namespace pmud
