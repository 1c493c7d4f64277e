#include "containers/files_inside.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "common/os/folders.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"
#include "common/text.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

bool HasRootOfHost(pid_t pid) {
  std::error_code ignored;
  return fs::equivalent(fmt::format("/proc/{}/root", pid), "/proc/1/root", ignored);
}

std::optional<FileInside> OpenInside(pid_t pid, const fs::path& path) {
  std::error_code ignored;
  const fs::path working_folder = fs::read_symlink(fmt::format("/proc/{}/cwd", pid), ignored);
  const std::string whole_path = (working_folder / path).lexically_normal();
  Result<Fd> file = OpenInRootOf(pid, whole_path);
  if (!file.ok()) return std::nullopt;
  return FileInside{*std::move(file), whole_path};
}

std::optional<FileInside> FindCommandInside(pid_t pid, const std::string& name) {
  std::string folders = EnvironmentVariableOf(pid, "PATH");
  if (folders.empty()) folders = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  for (const std::string_view folder : Split(folders, ':')) {
    std::optional<FileInside> found = OpenInside(pid, fs::path(folder) / name);
    if (found) return found;
  }
  return std::nullopt;
}

std::vector<std::string> LibraryFoldersInside(pid_t pid) {
  const std::string own = EnvironmentVariableOf(pid, "LD_LIBRARY_PATH");
  std::vector<std::string> folders;
  for (const std::string_view folder : Split(own, ':')) folders.emplace_back(folder);
  utsname machine{};
  uname(&machine);
  for (const std::string prefix : {"/usr/local", "/usr", ""}) {
    folders.push_back(fmt::format("{}/lib/{}-linux-gnu", prefix, machine.machine));
    folders.push_back(prefix + "/lib64");
    folders.push_back(prefix + "/lib");
  }
  return folders;
}

bool IsNewerVersion(const std::string& one, const std::string& other) {
  return strverscmp(one.c_str(), other.c_str()) > 0;
}

std::optional<FileInside> FindLibraryInside(pid_t pid, const std::string& name) {
  for (const std::string& folder : LibraryFoldersInside(pid)) {
    // A symbolic link could lead this listing out of the container, but not OpenInside.
    std::vector<std::string> names = NamesInFolder(fmt::format("/proc/{}/root/{}", pid, folder));
    std::erase_if(names, [&](const std::string& other) { return !NamesLibrary(name, other); });
    std::ranges::sort(names, IsNewerVersion);
    for (const std::string& file_name : names) {
      std::optional<FileInside> found = OpenInside(pid, fs::path(folder) / file_name);
      // A file such as libc.so may be a linker script.
      if (found && FileStartsWith(found->file.get(), kElfMagic)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<pid_t> ProcessesInside(std::vector<pid_t> processes) {
  const bool is_any_inside = !std::ranges::all_of(processes, HasRootOfHost);
  if (is_any_inside) std::erase_if(processes, HasRootOfHost);
  return processes;
}

std::optional<FileInside> FindInside(pid_t pid, const std::string& label) {
  if (label.find('/') != std::string::npos) return OpenInside(pid, label);
  const bool is_likely_library = label.starts_with("lib");
  const auto first = is_likely_library ? FindLibraryInside : FindCommandInside;
  const auto second = is_likely_library ? FindCommandInside : FindLibraryInside;
  std::optional<FileInside> found = first(pid, label);
  if (!found) found = second(pid, label);
  if (!found) found = OpenInside(pid, label);
  return found;
}

}  // namespace pmud
