// Commands and options that people know from perf, bpftrace and uftrace, and that pmuclient lacks.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pmud {

// Returns a sentence that says what to type instead, if the word is one of those.
std::optional<std::string> AdviceOnForeignWord(std::string_view word);

}  // namespace pmud
