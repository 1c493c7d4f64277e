#include "client/analysis/own_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "common/text.h"

namespace pmud {
namespace {

constexpr auto kRuntimeModules =
    std::to_array<std::string_view>({"libc.so", "libc-", "ld-", "libpthread", "libstdc++", "libc++",
                                     "libjemalloc", "libtcmalloc", "libmimalloc"});

// Templates and static libraries become part of the program, so these are known by their names.
constexpr auto kRuntimeFunctions = std::to_array<std::string_view>(
    {"std::", "__", "operator new", "alloc::", "<alloc::", "core::", "pthread_"});

constexpr auto kAllocatingWrappers =
    std::to_array<std::string_view>({"strdup", "strndup", "reallocarray"});

bool IsRuntime(const ShownFrame& shown) {
  if (shown.frame.is_python()) return shown.location.function.empty();
  const std::string_view module = BaseName(shown.frame.module);
  const std::string_view function = shown.location.function;
  const auto begins_module = [&](std::string_view start) { return module.starts_with(start); };
  const auto begins_function = [&](std::string_view start) { return function.starts_with(start); };
  // Programs wrap malloc in functions such as xmalloc and zrealloc.
  const bool wraps_allocator = function.ends_with("malloc") || function.ends_with("calloc") ||
                               function.ends_with("realloc") ||
                               std::ranges::count(kAllocatingWrappers, function) > 0;
  return wraps_allocator || std::ranges::any_of(kRuntimeModules, begins_module) ||
         std::ranges::any_of(kRuntimeFunctions, begins_function);
}

// Returns the file that runs the stack's Python frames, or nothing if it has none.
std::optional<std::string_view> InterpreterOf(const std::vector<ShownFrame>& frames) {
  const auto is_python = [](const ShownFrame& shown) { return shown.frame.is_python(); };
  const auto first = std::find_if(frames.begin() + 1, frames.end(), is_python);
  if (first == frames.end()) return std::nullopt;
  const auto loop = std::find_if_not(first, frames.end(), is_python);
  return (loop != frames.end() ? loop : first - 1)->frame.module;
}

}  // namespace

std::string OwnCodeText(const ShownStack& stack) {
  const std::vector<ShownFrame>& frames = stack.frames;
  // The first frame is the probed function itself.
  if (frames.size() < 2) return "a place that the stack does not reach";
  const auto caller = frames.begin() + 1;
  const std::optional<std::string_view> interpreter = InterpreterOf(frames);
  auto own = std::find_if_not(caller, frames.end(), [&](const ShownFrame& shown) {
    return IsRuntime(shown) || (!shown.frame.is_python() && shown.frame.module == interpreter);
  });
  if (own == frames.end()) own = caller;

  std::string function = Printable(FunctionOrModule(*own));
  const Location& location = own->location;
  if (location.line == 0) return function;
  return fmt::format("{} ({}:{})", function, Printable(BaseName(location.file)), location.line);
}

}  // namespace pmud
