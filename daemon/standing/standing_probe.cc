#include "daemon/standing/standing_probe.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/log/log.h"
#include "daemon/session/local_trace.h"
#include "daemon/standing/probe_request.h"
#include "trace/decoder.h"

namespace pmud {
namespace {

// How often the path is looked at.
constexpr uint64_t kPollNs = 200 * kNsPerMs;
// How often the slow things are done: searching for a library, and reading all processes' mappings.
constexpr uint64_t kScanNs = 5 * kNsPerSecond;
// How long a probe rests after it failed to attach or was detached, if nothing changes.
constexpr uint64_t kRetryNs = 60 * kNsPerSecond;
constexpr uint64_t kSymbolizerIdleNs = 10 * kNsPerSecond;
constexpr size_t kMaxVersions = 16;
constexpr size_t kMaxPatchedProcesses = 256;

constexpr Metric kUp{"pmud_probe_up", "gauge",
                     "Whether a standing probe is attached to its file as that is now."};
constexpr Metric kVersions{"pmud_probe_versions", "gauge",
                           "The versions of its file that it is attached to."};
constexpr Metric kProcesses{"pmud_probe_processes", "gauge",
                            "The processes that a standing probe with patches is attached to."};
constexpr Metric kAttachments{"pmud_probe_attachments_total", "counter",
                              "How often it has attached."};
constexpr Metric kLost{"pmud_lost_calls_total", "counter", "Calls that are in no other metric."};

struct RunningFiles {
  // Of every file that some process runs. A mapping and stat() may disagree on a file's device, so
  // only inode numbers are compared. That errs towards staying attached.
  std::set<ino_t> inodes;
  // The deleted files that once had the probe's path, and that some process still runs.
  std::vector<Fd> deleted;
};

bool IsDeleted(const Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0;
}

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

// The session on one version of the file. It decodes that session's packets into the probe's
// totals.
class StandingProbe::Attachment : private TraceSink {
 public:
  Attachment(StandingProbe& probe, std::shared_ptr<LocalTrace> trace)
      : probe_(probe), trace_(std::move(trace)) {}

  LocalTrace& trace() const { return *trace_; }
  void Refresh() { awaited_tally_ = trace_->AskForTally(); }
  bool IsRefreshing() const { return trace_->tallies() < awaited_tally_; }

  Result<> OnReply(const pb::Reply& reply) {
    if (reply.has_tally()) OnSummary(reply.tally());
    if (reply.has_summary()) OnSummary(reply.summary());
    if (reply.has_frame()) return decoder_.Decode(reply.frame());
    return Ok{};
  }

 private:
  void OnHeader(const pb::Header& header) override {
    header_ = header;
    probe_.totals_.Declare(header_);
  }
  void OnSample(const Sample& sample) override { probe_.totals_.Add(header_, sample); }
  void OnNotice(std::string_view notice) override { probe_.LogLine(notice); }
  void OnSummary(const pb::Summary& summary) override {
    // Each summary counts from the start of the session.
    probe_.lost_calls_ += summary.lost() - lost_so_far_;
    lost_so_far_ = summary.lost();
  }
  void OnReset() override {}

  StandingProbe& probe_;
  const std::shared_ptr<LocalTrace> trace_;
  TraceDecoder decoder_{*this};
  pb::Header header_;
  uint64_t lost_so_far_ = 0;
  uint64_t awaited_tally_ = 0;
};

StandingProbe::StandingProbe(ProbeConfig config, std::shared_ptr<Services> services, Waiter waiter)
    : config_(std::move(config)),
      services_(std::move(services)),
      waiter_(std::move(waiter)),
      totals_(config_),
      users_(config_.cgroup, kMaxPatchedProcesses) {}

void StandingProbe::Start() {
  StartTask(services_->daemon_state.executor, Run(shared_from_this()));
}

void StandingProbe::Stop() {
  is_stopping_ = true;
  StopAttachments();
  waiter_.Wake();
}

void StandingProbe::StopAttachments() {
  for (const auto& [key, attachment] : attachments_) attachment->trace().Stop();
}

void StandingProbe::LogLine(std::string_view line) const {
  Log(fmt::format("probe {}: {}", config_.name, line));
}

Task<> StandingProbe::Run(std::shared_ptr<StandingProbe> self) { co_await self->KeepAttached(); }

Task<> StandingProbe::KeepAttached() {
  std::string last_error;  // The same error is logged only once between two attachments.
  while (!is_stopping_) {
    const uint64_t times_attached_before = times_attached_;
    Result<> outcome;
    if (config_.uses_patches) {
      outcome = co_await AttachToNewProcesses();
    } else {
      outcome = co_await AttachIfDue();
    }
    if (times_attached_ != times_attached_before) last_error.clear();
    if (!outcome.ok() && outcome.error().message != last_error) {
      last_error = outcome.error().message;
      LogLine("not attached, and will try again: " + last_error.substr(0, last_error.find('\n')));
    }

    const bool has_old_versions =
        !config_.uses_patches && attachments_.size() > attachments_.count({last_seen_.file});
    if (has_old_versions && NowNs() > next_scan_ns_) co_await ScanProcesses(DeletedFiles::kIgnore);
    services_->symbolizer.StopIfUnusedFor(kSymbolizerIdleNs);
    co_await waiter_.Wait(kPollNs);
  }
}

// Leaves the path as it is if the file is not found.
Task<> StandingProbe::LookUpPath() {
  if (NowNs() <= next_lookup_ns_) co_return;
  const bool needs_search = !config_.file.starts_with('/');
  if (needs_search) next_lookup_ns_ = NowNs() + kScanNs;
  Result<std::string> found;
  const std::function<void()> job = [&] { found = FindProbedFile(config_); };
  co_await services_->workers.Run(job);
  if (found.ok()) path_ = *found;
}

Task<Result<StandingProbe::TargetState>> StandingProbe::ReadTargetState() {
  struct stat file {};
  if (stat(path_.c_str(), &file) != 0) {
    co_await LookUpPath();
    if (stat(path_.c_str(), &file) != 0) co_return Fail("there is no {}.", config_.file);
  }
  struct stat cgroup {};
  if (!config_.cgroup.empty() && stat(config_.cgroup.c_str(), &cgroup) != 0)
    co_return Fail("there is no cgroup {}.", config_.cgroup);
  co_return TargetState{.file = InodeOf(file),
                        .bytes = file.st_size,
                        .changed_ns = ToNs(file.st_ctim),
                        .cgroup = cgroup.st_ino};
}

Task<Result<>> StandingProbe::AttachIfDue() {
  const Result<TargetState> now = co_await ReadTargetState();
  const TargetState before = last_seen_;
  last_seen_ = now.ok() ? *now : TargetState();
  if (!now.ok()) co_return now.error();

  // A service that restarts gets a new cgroup of the same name, which the old sessions do not
  // trace. A later round attaches again, once they have ended.
  if (now->cgroup != last_tried_.cgroup && !attachments_.empty()) {
    StopAttachments();
    co_return Ok{};
  }
  const bool is_attached = attachments_.contains({now->file});
  const bool is_being_written = now->file == before.file && *now != before;
  const bool is_resting = *now == last_tried_ && NowNs() < next_try_ns_;
  if (is_attached || is_being_written || is_resting) co_return Ok{};

  last_tried_ = *now;
  next_try_ns_ = NowNs() + kRetryNs;
  const bool is_first = attachments_.empty();
  PMUD_CO_ASSIGN(Fd file, OpenRegularFile(path_));
  PMUD_CO_TRY(co_await Attach(std::move(file)));
  // The file may have been upgraded while the probe was not attached.
  if (is_first) co_await ScanProcesses(DeletedFiles::kAttach);
  co_return Ok{};
}

Task<Result<>> StandingProbe::Attach(Fd file) {
  const struct stat status = StatusOf(file.get());
  const InodeId inode = InodeOf(status);
  if (attachments_.contains({inode})) co_return Ok{};
  if (attachments_.size() == kMaxVersions)
    co_return Fail("processes still run {} older versions of {}. Restart them.", kMaxVersions,
                   path_);
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanStandingProbe(config_, std::move(file), path_,
                                                            Purpose::kTrace, *services_));
  const bool is_deleted = status.st_nlink == 0;
  const AttachmentKey key{inode};
  co_return co_await StartAttachment(key, std::move(plan), (is_deleted ? "an older " : "") + path_);
}

Task<Result<>> StandingProbe::AttachToNewProcesses() {
  PMUD_CO_ASSIGN(last_seen_, co_await ReadTargetState());
  for (const auto& [pid, until_ns] : std::exchange(detached_users_, {}))
    users_.Forget(pid, until_ns);
  const std::vector<pid_t> own = services_->OwnProcesses();
  UserFinder::Changes changes;
  const std::function<void()> find = [&] { changes = users_.FindChanges(path_, own); };
  co_await services_->workers.Run(find);

  for (const auto& [key, attachment] : attachments_) {
    if (std::ranges::count(changes.former_users, key.pid) > 0) attachment->trace().Stop();
  }
  Result<> outcome = Ok{};
  if (changes.is_over_limit) {
    outcome = Fail("over {} processes run {}. Name a cgroup, or leave out engine.",
                   kMaxPatchedProcesses, path_);
  }
  for (FileUser& user : changes.new_users) {
    const pid_t pid = user.pid;
    if (is_stopping_) break;
    const Result<> attached = co_await AttachToProcess(std::move(user));
    if (attached.ok() || HasExited(pid)) continue;
    detached_users_[pid] = NowNs() + kRetryNs;
    outcome = attached;
  }
  co_return outcome;
}

Task<Result<>> StandingProbe::AttachToProcess(FileUser user) {
  const AttachmentKey key{InodeOf(StatusOf(user.file.get())), user.pid};
  if (attachments_.contains(key)) co_return Ok{};
  PMUD_CO_ASSIGN(TracePlan plan,
                 co_await PlanStandingPatches(config_, std::move(user), path_, *services_));
  co_return co_await StartAttachment(key, std::move(plan),
                                     fmt::format("{} of process {}", path_, key.pid));
}

Task<Result<>> StandingProbe::StartAttachment(AttachmentKey key, TracePlan plan,
                                              std::string where) {
  const std::string sites = Counted(plan.probes.size(), "site");
  PMUD_CO_ASSIGN(auto trace, co_await LocalTrace::Start(std::move(plan), services_));
  if (is_stopping_) trace->Stop();
  attachments_[key] = std::make_shared<Attachment>(*this, std::move(trace));
  ++times_attached_;
  StartTask(services_->daemon_state.executor, RunAttachment(shared_from_this(), key));
  LogLine(fmt::format("attached to {} in {}", sites, where));
  co_return Ok{};
}

// Reads one session to its end, and then forgets it.
Task<> StandingProbe::RunAttachment(std::shared_ptr<StandingProbe> self, AttachmentKey key) {
  const std::shared_ptr<Attachment> attachment = self->attachments_.at(key);
  const std::function<Result<>(pb::Reply&)> on_reply = [&](pb::Reply& reply) {
    return attachment->OnReply(reply);
  };
  const Result<> outcome = co_await attachment->trace().Run(on_reply);
  if (!outcome.ok()) self->LogLine(outcome.error().message);
  self->attachments_.erase(key);
  if (key.pid != 0) self->detached_users_[key.pid] = NowNs();
  // The session may have ended for going over max_rate, so it is not started again at once.
  if (key.file == self->last_tried_.file) self->next_try_ns_ = NowNs() + kRetryNs;
}

// Detaches from the old versions that no process runs any more. With kAttach, it also attaches to
// the old versions that are still running.
Task<> StandingProbe::ScanProcesses(DeletedFiles deleted_files) {
  RunningFiles running;
  const std::function<void()> job = [&] {
    running = FindRunningFiles(deleted_files == DeletedFiles::kAttach ? path_ : "");
  };
  co_await services_->workers.Run(job);
  next_scan_ns_ = NowNs() + kScanNs;
  for (const auto& [key, attachment] : attachments_) {
    // The latest version stays even if the path is missing: it may be moved back in a moment.
    const bool is_latest = key.file == last_tried_.file;
    if (!is_latest && !running.inodes.contains(key.file.inode)) attachment->trace().Stop();
  }
  for (Fd& file : running.deleted) {
    const Result<> attached = co_await Attach(std::move(file));
    if (!attached.ok())
      LogLine("not attached to an older version that still runs: " + attached.error().message);
  }
}

void StandingProbe::Refresh() {
  for (const auto& [key, attachment] : attachments_) attachment->Refresh();
}

bool StandingProbe::IsRefreshing() const {
  return std::ranges::any_of(attachments_,
                             [](const auto& entry) { return entry.second->IsRefreshing(); });
}

void StandingProbe::Write(Exposition& out) const {
  const std::string label = Label("probe", config_.name);
  std::set<InodeId> versions;
  bool is_up = false;
  for (const auto& [key, attachment] : attachments_) {
    versions.insert(key.file);
    const bool is_wanted = config_.uses_patches || key.file == last_seen_.file;
    if (is_wanted && !attachment->trace().listing()->is_paused) is_up = true;
  }
  out.Add(kUp, label, is_up ? 1 : 0);
  out.Add(kVersions, label, versions.size());
  if (config_.uses_patches) out.Add(kProcesses, label, attachments_.size());
  out.Add(kAttachments, label, times_attached_);
  out.Add(kLost, label, lost_calls_);
  totals_.Write(out);
}

}  // namespace pmud
