// Finds out where a call by name really goes. The loader binds a name to the first loaded file that
// defines it, so with jemalloc preloaded, a probe on libc's malloc sees no calls.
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
  // For each name that is defined anywhere, the files that define it, in the loader's order.
  using Definers = std::map<std::string, std::vector<File>>;

  // `files` are the programs and libraries of a trace's targets, in the loader's order.
  LoadedFiles(SymbolizerClient& symbolizer, std::vector<File> files)
      : symbolizer_(symbolizer), files_(std::move(files)) {}

  // Searches all of the files, and then `last` if that is not null.
  Task<Definers> FindDefiners(const std::set<std::string>& names, File last = nullptr);

  // Searches the files that come before `file`, or all of them if it is not among them.
  Task<Definers> FindDefinersBefore(const CodeFile& file, const std::set<std::string>& names);

 private:
  Task<Definers> Search(std::vector<File> files, const std::set<std::string>& names);

  SymbolizerClient& symbolizer_;
  std::vector<File> files_;
};

}  // namespace pmud
