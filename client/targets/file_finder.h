// Finds the FILE of a SPEC, and opens it with the user's own rights.
//
// A probe fires only in the very file that a process has mapped. So where there is a target, "libc"
// must mean the copy that the target maps or will load, even if that has been deleted or lies
// inside a container. Only without such a copy does it mean what our own shell or loader would
// pick.
//
//   PMUD_ASSIGN(FileFinder finder, FileFinder::For(targets, opened, program, socket));
//   PMUD_ASSIGN(FoundSpec spec, finder.Find("libc:malloc"));
#pragma once

#include <sys/types.h>

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/targets/found_file.h"
#include "client/targets/open_targets.h"
#include "client/targets/target_options.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"

namespace pmud {

class FileFinder {
 public:
  // `program` is the path of the command that is about to start, or empty. `socket` is as for
  // DaemonLink. With a cgroup, a container or --follow, a file that has been replaced on disk means
  // the new copy too, because later processes will load that one.
  static Result<FileFinder> For(const TargetOptions& targets, const OpenedTargets& opened,
                                const std::string& program, const std::string& socket);

  // A SPEC without a WHERE means all of the file's functions. For one that has no FILE, or a glob
  // as its FILE, see search/spec_search.h.
  Result<FoundSpec> Find(const std::string& spec);

  // Returns the targets' programs and libraries, in the order in which the loader searches them.
  std::vector<FoundFile> FilesOfTargets();

  // Returns a list like that for each target, with every file that can be opened.
  std::vector<std::vector<FoundFile>> FilesOfEachTarget();

  // Returns each of the `probed` files that no target uses yet, followed by the libraries that it
  // needs. A script may be about to run it.
  std::vector<FoundFile> FilesToCome(const std::vector<FoundFile>& probed);

  // Returns the files of Python that the command is likely to run, and that are not its own.
  std::vector<FoundFile> PythonsToCome(std::span<const std::string> command);

  // Each FILE that was found, but that no target uses yet.
  const std::vector<std::string>& unused_labels() const { return unused_labels_; }

  bool has_target() const { return has_target_; }
  const FileReading& reading() const { return reading_; }

 private:
  // A file that a running target maps, or that the command will load.
  struct TargetFile {
    // This is 0 for a file of the command, whose mapping then has only a path.
    pid_t pid = 0;
    std::string name;
    Mapping mapping;
    // Whether the user named its process. If so, it is an error if the file cannot be opened.
    bool is_required = true;
  };
  struct Inode {
    dev_t device = 0;
    ino_t number = 0;

    auto operator<=>(const Inode&) const = default;
  };

  bool has_command() const { return !target_files_.empty() && target_files_.front().pid == 0; }
  void AddFilesOfCommand(const std::string& program);
  Result<> AddFilesOfProcess(pid_t pid, bool is_required);

  Result<std::vector<FoundFile>> FindFile(const std::string& label);
  Result<std::vector<FoundFile>> AddFilesOfContainers(const std::string& label,
                                                      std::vector<FoundFile> files);
  Result<std::vector<FoundFile>> FindInTargets(const std::function<bool(const TargetFile&)>& test);
  std::vector<FoundFile> FindWhereTargetsLook(const std::string& label);
  std::optional<FoundFile> FindLibraryInFolder(const std::string& label, pid_t pid,
                                               const std::string& folder);
  std::vector<FoundFile> FindInstalledWithCommand(const std::string& label);
  Result<std::vector<FoundFile>> OpenUnmapped(const std::string& label, const std::string& path);
  bool IsUnusedByTargets(const FoundFile& file) const;
  Error NotFound(const std::string& label);

  Result<FoundFile> Open(const TargetFile& file);
  // Returns the one FoundFile for the inode of `fd`, which is new only if there was none.
  Result<FoundFile> Intern(Fd fd, const std::string& path, pid_t found_through);
  const std::vector<Library>& installed_libraries();

  FileReading reading_;
  bool has_target_ = false;
  // The running targets that added a file to target_files_.
  std::vector<pid_t> pids_;
  // One process of each container that the user has named.
  std::vector<pid_t> container_pids_;
  std::vector<TargetFile> target_files_;
  bool expects_new_processes_ = false;
  // It is false without a target, and for a script, which may run anything.
  bool knows_all_target_files_ = false;
  std::optional<std::vector<Library>> installed_libraries_;
  std::map<std::string, std::vector<FoundFile>> by_label_;
  std::map<Inode, FoundFile> by_inode_;
  std::vector<std::string> unused_labels_;
};

}  // namespace pmud
