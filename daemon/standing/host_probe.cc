#include "daemon/standing/host_probe.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/clock.h"
#include "common/os/process.h"
#include "daemon/standing/probe_request.h"

namespace pmud {
namespace {

constexpr size_t kMaxVersions = 16;
constexpr size_t kMaxPatchedProcesses = 256;

constexpr Metric kProcesses{"pmud_probe_processes", "gauge",
                            "The processes that a standing probe with patches is attached to."};

struct RunningFiles {
  // Of every file that some process runs. A mapping and stat() may disagree on a file's device, so
  // only inode numbers are compared. That errs towards staying attached.
  std::set<ino_t> inodes;
  // The deleted files that once had the probe's path, and that some process still runs.
  std::vector<Fd> deleted;
};

bool IsDeleted(const Fd& file) { return StatusOf(file.get()).st_nlink == 0; }

// Blocks. If `path` is empty, no deleted files are looked for.
RunningFiles FindRunningFiles(const std::string& path) {
  std::error_code ignored;
  const std::string real_path =
      path.empty() ? path : std::filesystem::canonical(path, ignored).native();
  RunningFiles running;
  std::set<ino_t> opened;
  for (const pid_t pid : ListProcesses()) {
    const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
    if (!mappings.ok()) continue;
    for (const Mapping& mapping : *mappings) {
      running.inodes.insert(mapping.inode);
      if (mapping.inode == 0 || mapping.path != real_path || opened.contains(mapping.inode))
        continue;
      opened.insert(mapping.inode);
      Result<Fd> file = OpenMappedFile(pid, mapping);
      if (file.ok() && IsDeleted(*file)) running.deleted.push_back(*std::move(file));
    }
  }
  return running;
}

}  // namespace

HostProbe::HostProbe(ProbeConfig own_config, std::shared_ptr<Services> own_services, Waiter waiter)
    : StandingProbe(std::move(own_config), std::move(own_services), std::move(waiter)),
      totals_(config(), ""),
      users_(config().cgroup, kMaxPatchedProcesses) {}

Task<Result<>> HostProbe::AttachWhatIsDue() {
  if (config().uses_patches) co_return co_await AttachToNewProcesses();
  Result<> outcome = co_await AttachIfDue();
  const size_t current_versions = IsAttached({last_seen_.file}) ? 1 : 0;
  const bool has_old_versions = AttachmentKeys().size() > current_versions;
  if (has_old_versions && NowNs() > next_scan_ns_) co_await ScanProcesses(DeletedFiles::kIgnore);
  co_return outcome;
}

// Leaves the path as it is if the file is not found.
Task<> HostProbe::LookUpPath() {
  if (NowNs() <= next_lookup_ns_) co_return;
  const bool needs_search = !config().file.starts_with('/');
  if (needs_search) next_lookup_ns_ = NowNs() + kScanNs;
  Result<std::string> found;
  const std::function<void()> job = [&] { found = FindProbedFile(config()); };
  co_await services().workers.Run(job);
  if (found.ok()) path_ = *found;
}

Task<Result<HostProbe::TargetState>> HostProbe::ReadTargetState() {
  struct stat file {};
  if (stat(path_.c_str(), &file) != 0) {
    co_await LookUpPath();
    if (stat(path_.c_str(), &file) != 0) co_return Fail("there is no {}.", config().file);
  }
  struct stat cgroup {};
  if (!config().cgroup.empty() && stat(config().cgroup.c_str(), &cgroup) != 0)
    co_return Fail("there is no cgroup {}.", config().cgroup);
  co_return TargetState{.file = InodeOf(file),
                        .bytes = file.st_size,
                        .changed_ns = ToNs(file.st_ctim),
                        .cgroup = cgroup.st_ino};
}

Task<Result<>> HostProbe::AttachIfDue() {
  const Result<TargetState> now = co_await ReadTargetState();
  const TargetState before = last_seen_;
  last_seen_ = now.ok() ? *now : TargetState();
  if (!now.ok()) co_return now.error();

  // A service that restarts gets a new cgroup of the same name, which the old sessions do not
  // trace. A later round attaches again, once they have ended.
  if (now->cgroup != last_tried_.cgroup && !AttachmentKeys().empty()) {
    StopAttachments();
    co_return Ok{};
  }
  const bool is_attached = IsAttached({now->file});
  const bool is_being_written = now->file == before.file && *now != before;
  const bool is_resting = *now == last_tried_ && NowNs() < next_try_ns_;
  if (is_attached || is_being_written || is_resting) co_return Ok{};

  last_tried_ = *now;
  next_try_ns_ = NowNs() + kRetryNs;
  const bool is_first = AttachmentKeys().empty();
  PMUD_CO_ASSIGN(Fd file, OpenRegularFile(path_));
  PMUD_CO_TRY(co_await Attach(std::move(file)));
  // The file may have been upgraded while the probe was not attached.
  if (is_first) co_await ScanProcesses(DeletedFiles::kAttach);
  co_return Ok{};
}

Task<Result<>> HostProbe::Attach(Fd file) {
  const AttachmentKey key{InodeOf(StatusOf(file.get()))};
  const std::string where = IsDeleted(file) ? "an older " + path_ : path_;
  if (IsAttached(key)) co_return Ok{};
  if (AttachmentKeys().size() == kMaxVersions)
    co_return Fail("processes still run {} older versions of {}. Restart them.", kMaxVersions,
                   path_);
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanStandingProbe(config(), std::move(file), path_,
                                                            Purpose::kTrace, services()));
  co_return co_await StartAttachment(key, std::move(plan), totals_, where);
}

Task<Result<>> HostProbe::AttachToNewProcesses() {
  PMUD_CO_ASSIGN(last_seen_, co_await ReadTargetState());
  for (const auto& [pid, until_ns] : std::exchange(detached_users_, {}))
    users_.Forget(pid, until_ns);
  const std::vector<pid_t> own = services().OwnProcesses();
  UserFinder::Changes changes;
  const std::function<void()> find = [&] { changes = users_.FindChanges(path_, own); };
  co_await services().workers.Run(find);

  for (const AttachmentKey& key : AttachmentKeys()) {
    if (std::ranges::count(changes.former_users, key.pid) == 0) continue;
    former_users_.insert(key.pid);
    StopAttachment(key);
  }
  Result<> outcome = Ok{};
  if (changes.is_over_limit) {
    outcome = Fail("over {} processes run {}. Name a cgroup, or leave out engine.",
                   kMaxPatchedProcesses, path_);
  }
  for (FileUser& user : changes.new_users) {
    const pid_t pid = user.pid;
    if (is_stopping()) break;
    const Result<> attached = co_await AttachToProcess(std::move(user));
    if (attached.ok() || HasExited(pid)) continue;
    detached_users_[pid] = NowNs() + kRetryNs;
    outcome = attached;
  }
  co_return outcome;
}

Task<Result<>> HostProbe::AttachToProcess(FileUser user) {
  const AttachmentKey key{InodeOf(StatusOf(user.file.get())), user.pid};
  if (IsAttached(key)) co_return Ok{};
  PMUD_CO_ASSIGN(TracePlan plan,
                 co_await PlanStandingPatches(config(), std::move(user), path_, services()));
  co_return co_await StartAttachment(key, std::move(plan), totals_,
                                     fmt::format("{} of process {}", path_, key.pid));
}

void HostProbe::OnDetached(const AttachmentKey& key) {
  if (key.pid != 0) {
    // A former user may run another version by now. Any other's session has failed, or it is gone.
    const bool is_former_user = former_users_.erase(key.pid) > 0;
    detached_users_[key.pid] = NowNs() + (is_former_user ? 0 : kRetryNs);
  }
  // The session may have ended for going over max_rate, so it is not started again at once.
  if (key.file == last_tried_.file) next_try_ns_ = NowNs() + kRetryNs;
}

// Detaches from the old versions that no process runs any more. With kAttach, it also attaches to
// the old versions that are still running.
Task<> HostProbe::ScanProcesses(DeletedFiles deleted_files) {
  RunningFiles running;
  const std::function<void()> job = [&] {
    running = FindRunningFiles(deleted_files == DeletedFiles::kAttach ? path_ : "");
  };
  co_await services().workers.Run(job);
  next_scan_ns_ = NowNs() + kScanNs;
  for (const AttachmentKey& key : AttachmentKeys()) {
    // The latest version stays even if the path is missing: it may be moved back in a moment.
    const bool is_latest = key.file == last_tried_.file;
    if (!is_latest && !running.inodes.contains(key.file.inode)) StopAttachment(key);
  }
  for (Fd& file : running.deleted) {
    const Result<> attached = co_await Attach(std::move(file));
    if (!attached.ok())
      LogLine("not attached to an older version that still runs: " + attached.error().message);
  }
}

bool HostProbe::IsUp() const {
  return std::ranges::any_of(AttachmentKeys(), [this](const AttachmentKey& key) {
    const bool is_wanted = config().uses_patches || key.file == last_seen_.file;
    return is_wanted && !IsPaused(key);
  });
}

void HostProbe::WriteOwn(const std::string& label, Exposition& out) const {
  if (config().uses_patches) out.Add(kProcesses, label, AttachmentKeys().size());
  totals_.Write(out);
}

}  // namespace pmud
