// Keeps a standing probe on a file of this machine attached, whatever happens to its file.
//
// A uprobe sits on an inode, and an upgrade puts a new inode at the same path. So a standing probe
// has one session for the current version of its file, and one for each older version that some
// process still runs. All of them add to the same totals. It looks at the path five times a second,
// and also waits for a file or a cgroup that does not exist yet.
//
// With patches, it has a session for each process that runs any version of the file instead.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <set>
#include <string>

#include "daemon/standing/standing_probe.h"
#include "daemon/standing/user_finder.h"

namespace pmud {

class HostProbe final : public StandingProbe {
 public:
  HostProbe(ProbeConfig own_config, std::shared_ptr<Services> own_services, Waiter waiter);

 private:
  // The state of the file and the cgroup at one moment. If it changes, an attempt to attach that
  // failed is worth repeating at once.
  struct TargetState {
    InodeId file;
    off_t bytes = 0;
    uint64_t changed_ns = 0;
    ino_t cgroup = 0;
    bool operator==(const TargetState&) const = default;
  };

  Task<Result<>> AttachWhatIsDue() override;
  void OnDetached(const AttachmentKey& key) override;
  bool IsUp() const override;
  void WriteOwn(const std::string& label, Exposition& out) const override;

  Task<Result<>> AttachIfDue();
  Task<Result<TargetState>> ReadTargetState();
  Task<> LookUpPath();
  Task<Result<>> Attach(Fd file);
  Task<Result<>> AttachToNewProcesses();
  Task<Result<>> AttachToProcess(FileUser user);
  enum class DeletedFiles { kIgnore, kAttach };
  Task<> ScanProcesses(DeletedFiles deleted_files);

  ProbeTotals totals_;
  UserFinder users_;
  // The processes whose sessions have ended or failed, and when each may have another.
  std::map<pid_t, uint64_t> detached_users_;
  // Their sessions are being stopped, because they no longer run that version of the file.
  std::set<pid_t> former_users_;
  std::string path_;  // Empty until the file is found.
  TargetState last_seen_;
  TargetState last_tried_;  // As of the last attempt to attach.
  uint64_t next_lookup_ns_ = 0;
  uint64_t next_try_ns_ = 0;
  uint64_t next_scan_ns_ = 0;
};

}  // namespace pmud
