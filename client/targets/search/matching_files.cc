#include "client/targets/search/matching_files.h"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/text.h"

namespace pmud {
namespace {

// Each file is opened, and the daemon reads all its symbols.
constexpr size_t kMaxMatchingFiles = 256;

// `glob` must be absolute if it has a slash.
bool MatchesFile(const std::string& glob, const FoundFile& file) {
  const auto matches = [&](const std::string& name) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  if (glob.find('/') != std::string::npos) return matches(file.path);
  return matches(std::string(BaseName(file.path))) || matches(ShortNameOf(file));
}

// A pattern's folder may be relative, or be reached by a link such as /lib.
std::string WithRealFolder(const std::string& glob) {
  const size_t slash = glob.rfind('/', glob.find_first_of("*?["));
  if (slash == std::string::npos || slash == 0) return glob;
  std::error_code error;
  const std::string folder = std::filesystem::canonical(glob.substr(0, slash), error);
  return error ? glob : folder + glob.substr(slash);
}

Result<std::vector<FoundFile>> MatchingFilesOfTargets(const std::string& glob, FileFinder& finder) {
  PMUD_ASSIGN(const std::vector<FoundFile> all, AllFilesOfTargets(finder));
  const std::string real_glob = WithRealFolder(glob);
  std::vector<FoundFile> files;
  for (const FoundFile& file : all) {
    if (MatchesFile(glob, file) || MatchesFile(real_glob, file)) files.push_back(file);
  }
  if (!files.empty()) return files;
  return Fail(
      "no file of the target matches \"{}\". pmud looked at {}. Name a library that it loads "
      "later without a glob.",
      glob, SeveralFiles(all));
}

std::vector<std::string> PathsMatching(const std::string& pattern) {
  std::vector<std::string> paths;
  if (pattern.find('/') == std::string::npos) {
    for (const Library& library : InstalledLibraries()) {
      if (MatchesFile(pattern, {.path = library.name})) paths.push_back(PreferredPath(library));
    }
    return paths;
  }
  glob_t found{};
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

Result<std::vector<FoundFile>> MatchingFilesOnDisk(const std::string& glob, FileFinder& finder) {
  std::set<std::string> real_paths;
  for (const std::string& path : PathsMatching(glob)) {
    std::error_code ignored;
    if (!IsScript(path)) real_paths.insert(std::filesystem::canonical(path, ignored));
    if (real_paths.size() > kMaxMatchingFiles) {
      return Fail("\"{}\" matches more than the limit of {} files. Narrow it, or add -p PID.", glob,
                  kMaxMatchingFiles);
    }
  }
  std::vector<FoundFile> files;
  for (const std::string& path : real_paths) {
    PMUD_ASSIGN(const FoundSpec found, finder.Find(path));
    files.push_back(found.files.front());
  }
  if (!files.empty()) return files;
  if (glob.find('/') != std::string::npos)
    return Fail("no program or library matches \"{}\". Check the path.", glob);
  return Fail("no installed library matches \"{}\". Give a path, or add -p PID.", glob);
}

}  // namespace

Result<std::vector<FoundFile>> FilesMatching(const std::string& glob, FileFinder& finder) {
  if (finder.has_target()) return MatchingFilesOfTargets(glob, finder);
  return MatchingFilesOnDisk(glob, finder);
}

bool AreDifferentLibraries(const std::vector<FoundFile>& files) {
  return files.size() > 1 &&
         std::ranges::any_of(files, [](const FoundFile& file) { return IsInMemory(file.path); });
}

Result<std::vector<FoundFile>> AllFilesOfTargets(FileFinder& finder) {
  constexpr size_t kMaxFiles = 2048;
  std::vector<FoundFile> files;
  std::set<const Fd*> seen;
  std::string script;
  for (const std::vector<FoundFile>& own : finder.FilesOfEachTarget()) {
    for (const FoundFile& file : own) {
      if (!seen.insert(file.fd.get()).second) continue;
      if (FileStartsWith(file.fd->get(), kElfMagic)) files.push_back(file);
      if (files.empty()) script = file.path;
    }
  }
  if (files.size() > kMaxFiles) {
    return Fail("the targets have {} files, and the limit for a search is {}. Name the FILE.",
                WithCommas(files.size()), WithCommas(kMaxFiles));
  }
  if (!files.empty()) return files;
  const std::string cause = script.empty() ? "the target has no files yet"
                                           : script + " is a script, and may run anything";
  return Fail("{}. Name the FILE, as in libc:malloc.", cause);
}

std::string ShortNameOf(const FoundFile& file) {
  return file.known_as.empty() ? ShortNameOfFile(file.path) : file.known_as;
}

std::string SeveralFiles(const std::vector<FoundFile>& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const FoundFile& file : files) names.push_back(ShortNameOf(file));
  return Several(names);
}

}  // namespace pmud
