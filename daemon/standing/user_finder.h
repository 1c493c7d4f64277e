// Finds the processes that run a file, for a standing probe with patches. A uprobe is on a file,
// and so in every process by itself, but a patch has to be put into each.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "daemon/files/file_status.h"

namespace pmud {

struct FileUser {
  pid_t pid = 0;
  Fd pidfd;
  // The version of the file that it runs, and all the files that it runs, by their paths.
  Fd file;
  std::map<std::string, Fd> all_files;
};

class UserFinder {
 public:
  struct Changes {
    std::vector<FileUser> new_users;
    // These live on, but no longer run the version that they were found with.
    std::vector<pid_t> former_users;
    // Some were left out, because there are too many.
    bool is_over_limit = false;
  };

  // `cgroup` is a path, or empty for any.
  UserFinder(std::string cgroup, size_t max_users)
      : cgroup_(std::move(cgroup)), max_users_(max_users) {}

  // Blocks. It looks at young processes each time, and at the others every few seconds. The process
  // must run the file at `path`, or a deleted one that had that path. Those `ignored` are never
  // users.
  Changes FindChanges(const std::string& path, const std::vector<pid_t>& ignored);
  // FindChanges will report the process as a new user again, but not before this time.
  void Forget(pid_t pid, uint64_t until_ns);

 private:
  struct Process {
    uint64_t first_seen_ns = 0;
    uint64_t next_look_ns = 0;
    // Of the version that it was found with, as its mappings have it. It is 0 if it is no user.
    uint64_t inode = 0;
  };

  std::vector<pid_t> ListCandidates() const;
  void LookAt(pid_t pid, const Fd& file, const std::string& real_path, Changes& changes);

  const std::string cgroup_;
  const size_t max_users_;
  std::map<pid_t, Process> processes_;
};

}  // namespace pmud
