// The programs and libraries that a trace's targets load, in the order in which the loader searches
// them. It answers where a call by name really goes: to the first file that defines the name.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

class LoadedFiles {
 public:
  using File = std::shared_ptr<CodeFile>;
  // For each name that is defined, the files that define it, in order.
  using Definers = std::map<std::string, std::vector<File>>;

  LoadedFiles(SymbolizerClient& symbolizer, std::vector<File> files)
      : symbolizer_(symbolizer), files_(std::move(files)) {}

  // Searches them all, and then `last` if that is not null.
  Task<Definers> FindDefiners(const std::set<std::string>& names, File last = nullptr);

  // Searches those that come before `file`, which are all if it is not among them.
  Task<Definers> FindDefinersBefore(const CodeFile& file, const std::set<std::string>& names);

 private:
  Task<Definers> Search(std::vector<File> files, const std::set<std::string>& names);

  SymbolizerClient& symbolizer_;
  std::vector<File> files_;
};

}  // namespace pmud
