#include "common/probe_names.h"

#include "common/text.h"

namespace pmud {

std::string SeveralProbes(const std::vector<std::string>& names) {
  if (names.size() == 1) return Several(names);
  std::vector<std::string> short_names;
  std::string_view last_file;
  for (const std::string_view name : names) {
    // With its colon.
    const std::string_view file = name.substr(0, name.find(':') + 1);
    const std::string_view shown = file == last_file ? "" : BaseName(file);
    short_names.push_back(std::string(shown).append(name.substr(file.size())));
    last_file = file;
  }
  return Several(short_names);
}

}  // namespace pmud
