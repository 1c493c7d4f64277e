// Guesses the names of the kernels that clCreateKernelsInProgram makes.
//
// That function returns handles without names, in an order that the standard leaves open, and a
// program need never ask which is which. But a driver's kernel object usually has a pointer to its
// name. So the probe captures the strings that the object's first machine words point to, and this
// picks the word that holds the name.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

// `words` has kKernelWords strings for each kernel, and `program` is the source or the binary. A
// word is taken for the name if it gives each kernel a different identifier, if the program has one
// of those as a name, and if no other word does the same with other names.
//
// Returns the names of the first kernels, which may be none. With `is_count_known`, it returns the
// names of all the kernels or of none.
std::vector<std::string> NamesFromWords(std::span<const std::optional<std::string_view>> words,
                                        std::string_view program, bool is_count_known);

}  // namespace pmud
