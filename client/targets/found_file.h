// The files that the client has opened for a SPEC, and how a request to the daemon names them.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "client/connection/daemon_link.h"
#include "common/os/fd.h"
#include "proto/control.pb.h"

namespace pmud {

// Copies share their descriptors, so two are the same file exactly if their `fd`s are equal.
struct FoundFile {
  std::shared_ptr<Fd> fd;
  std::string path;
  // The process through which it was found, or 0 if it was opened by our own path.
  pid_t found_through = 0;
  // A program may be known by the name of a link to it, as python3 is. Otherwise this is empty.
  std::string known_as;
  // Those that debuginfod has fetched for it.
  std::shared_ptr<std::vector<Fd>> debug_files = std::make_shared<std::vector<Fd>>();
};

bool Includes(const std::vector<FoundFile>& files, const FoundFile& file);
// Appends those of `more` that are not in `files` yet, but no script or linker script.
void AddNewElfFiles(const std::vector<FoundFile>& more, std::vector<FoundFile>& files);

// A SPEC, which is FILE:WHERE, with its FILE opened.
struct FoundSpec {
  // FILE as the user wrote it.
  std::string label;
  std::string where;
  // There are several if the targets use different copies.
  std::vector<FoundFile> files;
  bool has_where = true;
  // The user did not name the file, so `label` is pmud's own name for it.
  bool was_searched_for = false;
  // pmud chose several files for it, so one that refuses the SPEC is only left out, with a notice.
  bool is_one_of_several = false;
};

// A SPEC to probe, with what to capture there.
struct PlannedSpec {
  FoundSpec found;
  // All but the label, the files and the WHERE, which PassSpec fills in.
  pb::Spec settings;
  // Which part of the request it is.
  enum class Role { kProbe, kUntil, kUnder };
  Role role = Role::kProbe;
};

// Each passes the descriptors with the daemon's next request, and returns the message that names
// them.
pb::File PassFile(DaemonLink& daemon, const FoundFile& file);
pb::Spec PassSpec(DaemonLink& daemon, const FoundSpec& spec);

// The folders of --debug-dir. Copies share their descriptors.
class DebugFolders {
 public:
  static Result<DebugFolders> Open(const std::vector<std::string>& paths);

  // Passes the descriptors with the daemon's next request, and names them in it.
  Result<> AddTo(pb::Request& request, DaemonLink& daemon) const;

 private:
  std::vector<FoundFile> folders_;
};

// What it takes to have a daemon read files.
struct FileReading {
  // It is as for DaemonLink.
  std::string socket;
  DebugFolders debug_folders;
};

// The client parses no ELF, so it asks the daemon for a file's run path, for the build id of any
// debug file that it lacks, and whether it has what `search` names. Returns one answer for each
// file.
Result<std::vector<pb::InspectedFile>> InspectFiles(const std::vector<FoundFile>& files,
                                                    const FileReading& reading,
                                                    const pb::InspectRequest& search = {});

}  // namespace pmud
