#include "common/interpreters.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace pmud {
namespace {

struct Interpreter {
  // Its program and its library, each without a version.
  std::string_view program;
  std::string_view library;
  std::string_view own_code;
  std::string_view native_code;
};

constexpr auto kInterpreters = std::to_array<Interpreter>({
    {"java", "libjvm", "A Java method", "JNI code"},
    {"python", "libpython", "A Python function", "extension modules"},
    {"node", "libnode", "A JavaScript function", "addons"},
    {"ruby", "libruby", "A Ruby method", "C extensions"},
    {"perl", "libperl", "A Perl subroutine", "XS code"},
    {"php", "libphp", "A PHP function", "extensions"},
    {"dotnet", "libcoreclr", "A .NET method", "native libraries"},
});

// Returns "python" for "python3.11", and "libruby" for "libruby-3.1.so.3.1".
std::string_view WithoutVersion(std::string_view name) {
  name = name.substr(0, name.find(".so"));
  return name.substr(0, name.find_last_not_of("0123456789.-") + 1);
}

}  // namespace

std::optional<std::string> AdviceForInterpreter(std::string_view file) {
  const std::string_view name = WithoutVersion(BaseName(file));
  const auto* found = std::ranges::find_if(kInterpreters, [&](const Interpreter& interpreter) {
    return name == interpreter.program || name == interpreter.library;
  });
  if (found == kInterpreters.end()) return std::nullopt;
  // The program `java` only starts the library.
  const std::string_view runtime = name == "java" ? found->library : file;
  return fmt::format(
      "{} cannot be probed, but {} can, and so can the runtime's own functions and markers. See "
      "those with: pmuclient list {} -p PID",
      found->own_code, found->native_code, runtime);
}

bool HasPythonsName(std::string_view path) {
  const std::string_view name = BaseName(path);
  return name == "python" || name.starts_with("python3") || name.starts_with("libpython3");
}

}  // namespace pmud
