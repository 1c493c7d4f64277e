// Lists a folder without throwing, since its entries may go away meanwhile.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace pmud {

// Returns as many as can be read.
inline std::vector<std::string> NamesInFolder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

}  // namespace pmud
