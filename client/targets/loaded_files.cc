#include "client/targets/loaded_files.h"

#include <algorithm>
#include <tuple>

#include "common/os/copied_code.h"
#include "common/os/system_lookup.h"
#include "common/text.h"

namespace pmud {

namespace fs = std::filesystem;

std::string RealPath(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : real.native();
}

fs::path ProcessLink(pid_t pid, const char* name) {
  std::error_code ignored;
  return fs::read_symlink(fmt::format("/proc/{}/{}", pid, name), ignored);
}

Result<Fd> OpenCopyOnDisk(pid_t pid, const std::string& path) {
  Result<Fd> fd = OpenInRootOf(pid, path);
  if (fd.ok()) return fd;
  // A mapping's path is as we see it, so in a chroot it begins with the path of the root.
  const std::string root = ProcessLink(pid, "root");
  return OpenInRootOf(pid, path.starts_with(root + '/') ? path.substr(root.size()) : path);
}

void AddSearchFolders(std::string_view search_path, const std::string& origin,
                      std::vector<std::string>& folders) {
  for (const std::string_view part : Split(search_path, ':')) {
    std::string folder(part);
    for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
      if (folder.starts_with(token)) folder.replace(0, token.size(), origin);
    }
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
}

std::vector<Mapping> CodeFilesInSearchOrder(pid_t pid, const std::vector<Mapping>& all) {
  std::vector<Mapping> files = FilesWithCopiedCode(all);
  for (const Mapping& mapping : all) {
    if (mapping.is_code && mapping.inode != 0) files.push_back(mapping);
  }
  const std::string program = WithoutDeletedMark(ProcessLink(pid, "exe"));
  std::string preloads = EnvironmentVariableOf(pid, "LD_PRELOAD");
  std::ranges::replace(preloads, ' ', ':');
  const auto rank_of = [&](const Mapping& file) {
    // A later library may fill a gap above an earlier one, so addresses alone can mislead.
    const bool is_preloaded = std::ranges::any_of(Split(preloads, ':'), [&](std::string_view name) {
      return BaseName(file.path).starts_with(BaseName(name));
    });
    const uint64_t distance_from_top = UINT64_MAX - file.start;
    return std::tuple(file.path != program, !is_preloaded, IsLoader(file.path), distance_from_top);
  };
  std::ranges::sort(files, {}, rank_of);
  return files;
}

std::vector<fs::path> OwnLibraryFolders(const fs::path& program) {
  const fs::path prefix = program.parent_path().parent_path();
  const bool is_shared = prefix == "/" || prefix == "/usr" || prefix == "/usr/local";
  if (is_shared || program.parent_path().filename() != "bin") return {};
  // Older releases of Java have lib/amd64/server.
  constexpr int kMaxDepth = 2;
  std::vector<fs::path> folders{prefix / "lib"};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folders.front(), error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_directory(error)) folders.push_back(entry->path());
    if (entry.depth() + 1 == kMaxDepth) entry.disable_recursion_pending();
    error.clear();
  }
  return folders;
}

}  // namespace pmud
