#include "client/replay/under/function_pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include "common/os/system_lookup.h"
#include "common/text.h"

namespace pmud {
namespace {

// A name such as operator[] or Tree[int].Add is tried as it stands, too.
bool MatchesGlob(const std::string& glob, std::string_view name) {
  return glob == name || fnmatch(glob.c_str(), std::string(name).c_str(), 0) == 0;
}

// Returns the name without its parameters, or without the mark of a part that the compiler moved.
std::string_view PlainName(std::string_view name) {
  if (name.ends_with(".cold")) name.remove_suffix(std::size(".cold") - 1);
  const size_t close = name.rfind(')');
  const std::string_view after = close == std::string_view::npos ? "?" : name.substr(close + 1);
  if (!after.empty() && !after.starts_with(' ')) return name;
  int depth = 0;
  for (size_t at = close + 1; at-- > 0;) {
    if (name[at] == ')') ++depth;
    if (name[at] == '(' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

}  // namespace

FunctionPattern::FunctionPattern(const std::string& spec, const pb::Header& header)
    : function_(spec) {
  const size_t colon = spec.find(':');
  if (colon == std::string::npos || spec.compare(colon, 2, "::") == 0) return;
  file_ = spec.substr(0, colon);
  function_ = spec.substr(colon + 1);
  for (const pb::Probe& probe : header.probes()) {
    if (probe.file() == file_ && std::ranges::count(labelled_paths_, probe.path()) == 0)
      labelled_paths_.push_back(probe.path());
  }
}

bool FunctionPattern::MatchesFile(std::string_view path) const {
  if (file_.empty() || std::ranges::count(labelled_paths_, path) > 0) return true;
  const std::string name(BaseName(file_));
  return MatchesGlob(name, BaseName(path)) || NamesLibrary(name, BaseName(path));
}

bool FunctionPattern::Matches(std::string_view path, std::string_view function) const {
  if (function.empty()) return false;
  const bool has_name =
      MatchesGlob(function_, function) || MatchesGlob(function_, PlainName(function));
  return has_name && MatchesFile(path);
}

}  // namespace pmud
