// Finds the files that a glob in a SPEC's FILE means. With a target they are among the target's
// files. Without one they are the paths that match, or for a glob without a slash the installed
// libraries.
#pragma once

#include <string>
#include <vector>

#include "client/targets/file_finder.h"

namespace pmud {

// Fails if there is none, and says where it looked.
Result<std::vector<FoundFile>> FilesMatching(const std::string& glob, FileFinder& finder);

// Returns each file that any target has, once. Fails if there is none.
Result<std::vector<FoundFile>> AllFilesOfTargets(FileFinder& finder);

// Returns the shortest FILE that means this one, such as "libc" for /lib/libc.so.6.
std::string ShortNameOf(const FoundFile& file);

// Lists the first few short names, for a message.
std::string SeveralFiles(const std::vector<FoundFile>& files);

// The files of one name are usually copies of one library. But libstapsdt gives one name to all the
// files that it makes in memory, so each must be searched.
bool AreDifferentLibraries(const std::vector<FoundFile>& files);

}  // namespace pmud
