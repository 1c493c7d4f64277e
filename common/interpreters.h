// People try to probe a Java method or a Python function by its name. No file has such code, so the
// usual advice for a missing name, to install debug symbols, cannot help.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pmud {

// If `file` is the name or the path of a language's runtime, this returns sentences that say what
// cannot be probed there, and what can.
std::optional<std::string> AdviceForInterpreter(std::string_view file);

// Whether the last part of the path is like "python3" or "libpython3.13.so.1.0".
bool HasPythonsName(std::string_view path);

}  // namespace pmud
