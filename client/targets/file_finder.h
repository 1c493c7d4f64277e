// Finds the FILE of a SPEC and opens it, with the caller's rights. Where there is a target, it
// means the copy that the target maps or will load, which may be deleted or inside a container.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/command_options.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"

namespace pmud {

struct FoundFile {
  std::shared_ptr<Fd> fd;
  std::string path;
  pid_t user = 0;  // the process that it was found through
  std::shared_ptr<std::vector<Fd>> debug_files = std::make_shared<std::vector<Fd>>();
};

struct FoundSpec {
  std::string label;
  std::string where;
  std::vector<FoundFile> files;
  bool has_where = true;
};

class FileFinder {
 public:
  // `program` is the path of the command that is about to start, or empty. `members` are a
  // cgroup's processes. With those or --follow, a file that was replaced on disk means the new copy
  // too, which later processes will load.
  static Result<FileFinder> For(const Options& options, const std::string& program,
                                const std::vector<pid_t>& members);

  // A SPEC without a WHERE means all of the file's functions.
  Result<FoundSpec> Find(const std::string& spec);

  // The targets' programs and libraries, in the order in which the loader searches them.
  std::vector<FoundFile> FilesOfTargets();

  // Each of these files that no target uses yet, followed by the libraries that it needs. A script
  // may be about to run it.
  std::vector<FoundFile> FilesToCome(const std::vector<FoundFile>& probed);

  // For each FILE that was found, but that no target uses yet.
  const std::vector<std::string>& unused_labels() const { return unused_labels_; }

 private:
  // A file that a target maps, or that the command will load.
  struct TargetFile {
    pid_t pid = 0;  // 0 for the command
    std::string name;
    Mapping mapping;       // only the path, for the command
    bool is_named = true;  // by the user, so it is an error if it cannot be opened
  };

  Result<> AddFilesOf(pid_t pid, bool is_named);
  std::vector<FoundFile> FindWhereTargetsLook(const std::string& label);
  Result<std::vector<FoundFile>> FindFile(const std::string& label);
  template <typename Test>
  Result<std::vector<FoundFile>> FindInTargets(Test test);
  Result<std::string> PathOf(const std::string& label);
  Error NotFound(const std::string& label);
  Result<FoundFile> Open(const TargetFile& file);
  Result<FoundFile> Keep(Fd fd, const std::string& path, pid_t user);
  const std::vector<Library>& installed();

  std::string socket_;
  std::vector<pid_t> pids_;
  std::vector<TargetFile> target_files_;
  bool follow_ = false;
  bool knows_all_target_files_ = false;
  std::optional<std::vector<Library>> installed_;
  std::map<std::string, std::vector<FoundFile>> by_label_;
  std::map<std::pair<dev_t, ino_t>, FoundFile> by_inode_;
  std::vector<std::string> unused_labels_;
};

}  // namespace pmud
