// Keeps one probe of the config attached, whatever happens to its file.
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
#include <string>

#include "daemon/async/waiter.h"
#include "daemon/config/config.h"
#include "daemon/files/file_status.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/standing/probe_totals.h"
#include "daemon/standing/user_finder.h"
#include "daemon/state/services.h"

namespace pmud {

class StandingProbe : public std::enable_shared_from_this<StandingProbe> {
 public:
  StandingProbe(ProbeConfig config, std::shared_ptr<Services> services, Waiter waiter);

  const ProbeConfig& config() const { return config_; }

  // Its tasks keep the object alive from Start until they have finished after Stop.
  void Start();
  void Stop();

  // Asks the kernel for its counts. Once IsRefreshing is false, Write covers every call that was
  // made before Refresh.
  void Refresh();
  bool IsRefreshing() const;
  void Write(Exposition& out) const;

 private:
  class Attachment;

  // The state of the file and the cgroup at one moment. If it changes, an attempt to attach that
  // failed is worth repeating at once.
  struct TargetState {
    InodeId file;
    off_t bytes = 0;
    uint64_t changed_ns = 0;
    ino_t cgroup = 0;
    bool operator==(const TargetState&) const = default;
  };

  // A version of the file, and with patches a process.
  struct AttachmentKey {
    InodeId file;
    pid_t pid = 0;
    auto operator<=>(const AttachmentKey&) const = default;
  };

  static Task<> Run(std::shared_ptr<StandingProbe> self);
  static Task<> RunAttachment(std::shared_ptr<StandingProbe> self, AttachmentKey key);

  Task<> KeepAttached();
  Task<Result<>> AttachIfDue();
  Task<Result<TargetState>> ReadTargetState();
  Task<> LookUpPath();
  Task<Result<>> Attach(Fd file);
  Task<Result<>> AttachToNewProcesses();
  Task<Result<>> AttachToProcess(FileUser user);
  Task<Result<>> StartAttachment(AttachmentKey key, TracePlan plan, std::string where);
  enum class DeletedFiles { kIgnore, kAttach };
  Task<> ScanProcesses(DeletedFiles deleted_files);
  void StopAttachments();
  void LogLine(std::string_view line) const;

  const ProbeConfig config_;
  const std::shared_ptr<Services> services_;
  Waiter waiter_;
  ProbeTotals totals_;
  std::map<AttachmentKey, std::shared_ptr<Attachment>> attachments_;
  UserFinder users_;
  // The processes whose sessions have ended or failed, and when each may have another.
  std::map<pid_t, uint64_t> detached_users_;
  std::string path_;  // Empty until the file is found.
  TargetState last_seen_;
  TargetState last_tried_;  // As of the last attempt to attach.
  uint64_t next_lookup_ns_ = 0;
  uint64_t next_try_ns_ = 0;
  uint64_t next_scan_ns_ = 0;
  uint64_t times_attached_ = 0;
  uint64_t lost_calls_ = 0;
  bool is_stopping_ = false;
};

}  // namespace pmud
