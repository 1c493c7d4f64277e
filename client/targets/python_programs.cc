#include "client/targets/python_programs.h"

#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <optional>
#include <vector>

#include "client/targets/loaded_files.h"
#include "common/interpreters.h"
#include "common/os/fd.h"
#include "common/os/system_lookup.h"

namespace pmud {
namespace {

// A word of a command may itself be a command for a shell.
void AddShellWords(const std::string& text, std::set<std::string>& words) {
  constexpr size_t kMaxWords = 512;
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of(" \t\r\n!;&|()'\""), boost::token_compress_on);
  for (std::string& part : parts) {
    if (!part.empty() && words.size() < kMaxWords) words.insert(std::move(part));
  }
}

std::optional<std::string> ProgramNamed(const std::string& word) {
  if (word.find('/') == std::string::npos) return FindOnPath(word);
  return access(word.c_str(), X_OK) == 0 ? std::optional(word) : std::nullopt;
}

// Returns nothing unless the file is a script.
std::string StartOfScript(const std::string& path) {
  std::string start(4096, '\0');
  const Result<Fd> file = OpenRegularFile(path);
  const ssize_t bytes = file.ok() ? read(file->get(), start.data(), start.size()) : 0;
  return bytes > 0 && start.starts_with("#!") ? start.substr(0, bytes) : "";
}

}  // namespace

std::set<std::string> PythonFilesOfCommand(std::span<const std::string> command) {
  if (command.empty()) return {};
  // The program's path is also taken whole, since it may have spaces.
  std::set<std::string> given{command.front()};
  for (const std::string& word : command) AddShellWords(word, given);
  std::set<std::string> words = given;
  for (const std::string& word : given) {
    const std::optional<std::string> path = ProgramNamed(word);
    if (path) AddShellWords(StartOfScript(*path), words);
  }

  std::set<std::string> files;
  for (const std::string& word : words) {
    const std::optional<std::string> path =
        HasPythonsName(word) ? ProgramNamed(word) : std::nullopt;
    if (!path || IsScript(*path) || !files.insert(RealPath(*path)).second) continue;
    for (const Library& library : LibrariesOf(RealPath(*path))) {
      if (HasPythonsName(library.name)) files.insert(RealPath(library.path));
    }
  }
  return files;
}

}  // namespace pmud
