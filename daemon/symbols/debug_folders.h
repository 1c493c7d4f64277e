// The folders of --debug-dir. People keep debug files in several layouts, so each is tried. A file
// that is found is used only if the symbolizer sees that it belongs to the same build.
#pragma once

#include <string>
#include <vector>

#include "common/os/fd.h"
#include "daemon/access/rights.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

struct DebugFolder {
  Fd folder;
  std::string path;

  // `relative_path` comes from a target's bytes, so this opens only what the caller could.
  Result<Fd> Open(const std::string& relative_path, const Rights& rights) const;
};

// Returns where in such a folder the next debug file for the file at `path` may be.
std::vector<std::string> PlacesInDebugFolder(const std::string& path, const sym::Loaded& loaded);

}  // namespace pmud
