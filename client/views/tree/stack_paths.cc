#include "client/views/tree/stack_paths.h"

#include <boost/container_hash/hash.hpp>

#include "client/views/parts/call_nesting.h"

namespace pmud {
namespace {

uint64_t HashOfPlace(const Frame& frame) {
  size_t hash = std::hash<std::string_view>()(frame.module);
  boost::hash_combine(hash, frame.address);
  if (!frame.is_python()) return hash;
  const Location& source = frame.locations.front();
  boost::hash_combine(hash, std::hash<std::string_view>()(source.function));
  boost::hash_combine(hash, std::hash<std::string_view>()(source.file));
  boost::hash_combine(hash, source.line);
  return hash;
}

uint64_t HashOfFunction(const Frame& frame) {
  if (frame.locations.empty() || frame.locations.back().function.empty()) return 0;
  std::string_view name = frame.locations.back().function;
  // The compiler moves a function's rare paths to a part that may have a symbol of its own.
  constexpr std::string_view kColdSuffix = ".cold";
  if (name.ends_with(kColdSuffix)) name.remove_suffix(kColdSuffix.size());
  return std::hash<std::string_view>()(name) | 1;
}

}  // namespace

StackPaths::Path StackPaths::Add(const Stack& stack) {
  if (!IsWholeStack(stack)) return kUnknown;
  Path path = kEmpty;
  for (size_t i = stack.frames.size(); i-- > 0;) {
    const Frame& frame = *stack.frames[i];
    const std::pair<Path, uint64_t> key{path, HashOfPlace(frame)};
    if (const auto known = longer_paths_.find(key); known != longer_paths_.end()) {
      path = known->second;
      continue;
    }
    if (nodes_.size() == kMaxPaths) return kUnknown;
    nodes_.push_back({.callers = path, .function = HashOfFunction(frame)});
    path = nodes_.size() - 1;
    longer_paths_.emplace(key, path);
  }
  return path;
}

}  // namespace pmud
