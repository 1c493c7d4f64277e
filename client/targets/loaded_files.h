// Which files a process has loaded, and in which folders it would look for more.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/process.h"

namespace pmud {

// Makes the path absolute, and resolves its links. Returns it unchanged if that fails.
std::string RealPath(const std::string& path);

// Returns where /proc/PID/NAME leads, or an empty path if that cannot be read.
std::filesystem::path ProcessLink(pid_t pid, const char* name);

// Opens the file that is now at a mapping's path, which may have replaced the mapped one.
Result<Fd> OpenCopyOnDisk(pid_t pid, const std::string& path);

// Adds the new folders of a search path such as "$ORIGIN/../lib:/opt/lib". `origin` is the folder
// of the file that has this search path.
void AddSearchFolders(std::string_view search_path, const std::string& origin,
                      std::vector<std::string>& folders);

// Returns one mapping or more of each file that has code. The program comes first and the loader
// last. Libraries are mapped downwards, so the others are in the order of loading, or nearly.
std::vector<Mapping> CodeFilesInSearchOrder(pid_t pid, const std::vector<Mapping>& all);

// For PREFIX/bin/program, returns PREFIX/lib and the folders in it, unless the whole system shares
// that prefix.
std::vector<std::filesystem::path> OwnLibraryFolders(const std::filesystem::path& program);

}  // namespace pmud
