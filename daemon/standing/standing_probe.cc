#include "daemon/standing/standing_probe.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/clock.h"
#include "common/os/process.h"
#include "daemon/log/log.h"
#include "daemon/session/local_trace.h"
#include "daemon/standing/probe_request.h"
#include "trace/decoder.h"

namespace pmud {
namespace {

constexpr uint64_t kReviewNs = 200 * kNsPerMs;
constexpr uint64_t kScanNs = 5 * kNsPerSecond;
constexpr uint64_t kRetryNs = 60 * kNsPerSecond;
constexpr uint64_t kSymbolizerIdleNs = 10 * kNsPerSecond;
constexpr size_t kMaxVersions = 16;

constexpr Metric kUp{"pmud_probe_up", "gauge",
                     "Whether a standing probe is attached to its file as that is now."};
constexpr Metric kVersions{"pmud_probe_versions", "gauge",
                           "The versions of its file that it is attached to."};
constexpr Metric kAttachments{"pmud_probe_attachments_total", "counter",
                              "How often it has attached."};
constexpr Metric kLost{"pmud_lost_calls_total", "counter", "Calls that are in no other metric."};

struct Running {
  std::set<ino_t> inodes;
  std::vector<Fd> deleted;  // that had the path
};

// Mappings and stat may differ on a file's device, so only inodes are compared. That errs towards
// keeping a version.
Running FindRunningFiles(const std::string& path) {
  Running running;
  std::set<ino_t> opened;
  std::error_code error;
  const std::string real = path.empty() ? path : std::filesystem::canonical(path, error).native();
  for (const pid_t pid : ListProcesses()) {
    const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
    if (!mappings.ok()) continue;
    for (const Mapping& mapping : *mappings) {
      running.inodes.insert(mapping.inode);
      if (mapping.inode == 0 || mapping.path != real || !opened.insert(mapping.inode).second)
        continue;
      Result<Fd> file = OpenMappedFile(pid, mapping);
      struct stat status {};
      if (file.ok() && fstat(file->get(), &status) == 0 && status.st_nlink == 0)
        running.deleted.push_back(*std::move(file));
    }
  }
  return running;
}

}  // namespace

class StandingProbe::Version : private TraceSink {
 public:
  Version(StandingProbe& probe, std::shared_ptr<LocalTrace> trace)
      : probe_(probe), trace_(std::move(trace)) {}

  LocalTrace& trace() const { return *trace_; }
  void Refresh() { awaited_tally_ = trace_->AskForTally(); }
  bool IsRefreshing() const { return trace_->tallies() < awaited_tally_; }

  Result<> OnReply(const pb::Reply& reply) {
    if (reply.has_tally() || reply.has_summary())
      OnSummary(reply.has_tally() ? reply.tally() : reply.summary());
    return reply.has_frame() ? decoder_.Decode(reply.frame()) : Ok{};
  }

 private:
  void OnHeader(const pb::Header& header) override { probe_.totals_.Declare(header_ = header); }
  void OnSample(const Sample& sample) override { probe_.totals_.Add(header_, sample); }
  void OnNotice(std::string_view notice) override { probe_.Say(notice); }
  void OnSummary(const pb::Summary& summary) override {
    probe_.lost_ += summary.lost() - std::exchange(lost_, summary.lost());
  }
  void OnReset() override {}

  StandingProbe& probe_;
  const std::shared_ptr<LocalTrace> trace_;
  TraceDecoder decoder_{*this};
  pb::Header header_;
  uint64_t lost_ = 0;
  uint64_t awaited_tally_ = 0;
};

StandingProbe::StandingProbe(ProbeConfig config, std::shared_ptr<Services> services, Waiter waiter)
    : config_(std::move(config)),
      services_(std::move(services)),
      waiter_(std::move(waiter)),
      totals_(config_) {}

void StandingProbe::Start() {
  StartTask(services_->daemon_state.executor, Run(shared_from_this()));
}

void StandingProbe::Stop() {
  is_stopping_ = true;
  for (const auto& [key, version] : versions_) version->trace().Stop();
  waiter_.Wake();
}

void StandingProbe::Say(std::string_view news) const {
  Log(fmt::format("probe {}: {}", config_.name, news));
}

Task<> StandingProbe::Run(std::shared_ptr<StandingProbe> self) {
  for (std::string last_fault; !self->is_stopping_;) {
    const uint64_t attachments = self->attachments_;
    const Result<> reviewed = co_await self->Review();
    if (self->attachments_ != attachments) last_fault.clear();
    if (!reviewed.ok() &&
        std::exchange(last_fault, reviewed.error().message) != reviewed.error().message)
      self->Say("not attached, and will try again: " + last_fault.substr(0, last_fault.find('\n')));
    const bool has_old = self->versions_.size() > self->versions_.count(self->seen_.key);
    if (has_old && NowNs() > self->next_retirement_ns_) co_await self->ReviewOldVersions(false);
    self->services_->symbolizer.StopIfUnusedFor(kSymbolizerIdleNs);
    co_await self->waiter_.Wait(kReviewNs);
  }
}

Task<Result<StandingProbe::Sighting>> StandingProbe::Look() {
  struct stat file {};
  if (stat(path_.c_str(), &file) != 0) {
    Result<std::string> found = path_;
    if (NowNs() > next_lookup_ns_) {
      next_lookup_ns_ = NowNs() + (config_.file.starts_with('/') ? 0 : kScanNs);
      const std::function<void()> job = [&] { found = FindProbedFile(config_); };
      co_await services_->workers.Run(job);
    }
    if (found.ok()) path_ = *found;
    if (stat(path_.c_str(), &file) != 0) co_return Fail("there is no {}.", config_.file);
  }
  struct stat cgroup {};
  if (!config_.cgroup.empty() && stat(config_.cgroup.c_str(), &cgroup) != 0)
    co_return Fail("there is no cgroup {}.", config_.cgroup);
  co_return Sighting{{file.st_dev, file.st_ino},
                     file.st_size,
                     file.st_ctim.tv_sec * int64_t{kNsPerSecond} + file.st_ctim.tv_nsec,
                     cgroup.st_ino};
}

Task<Result<>> StandingProbe::Review() {
  const Result<Sighting> now = co_await Look();
  const Sighting before = std::exchange(seen_, now.ok() ? *now : Sighting());
  if (!now.ok()) co_return now.error();
  // A service that restarts gets a new cgroup of the same name.
  const bool is_new_cgroup = now->cgroup != tried_.cgroup;
  if (is_new_cgroup && !versions_.empty()) {
    for (const auto& [key, version] : versions_) version->trace().Stop();
    co_return Ok{};
  }
  const bool is_being_written = now->key == before.key && *now != before;
  if (versions_.contains(now->key) || is_being_written ||
      (*now == tried_ && NowNs() < next_try_ns_))
    co_return Ok{};
  tried_ = *now;
  next_try_ns_ = NowNs() + kRetryNs;
  const bool is_first = versions_.empty();
  PMUD_CO_ASSIGN(Fd file, OpenRegularFile(path_));
  PMUD_CO_TRY(co_await Attach(std::move(file)));
  if (is_first) co_await ReviewOldVersions(true);
  co_return Ok{};
}

Task<Result<>> StandingProbe::Attach(Fd file) {
  struct stat status {};
  fstat(file.get(), &status);
  const FileKey key(status.st_dev, status.st_ino);
  if (versions_.contains(key)) co_return Ok{};
  if (versions_.size() == kMaxVersions)
    co_return Fail("processes still run {} older versions of {}. Restart them.", kMaxVersions,
                   path_);
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanStandingProbe(config_, std::move(file), path_,
                                                            Purpose::kTrace, *services_));
  const std::string sites = Counted(plan.probes.size(), "site");
  PMUD_CO_ASSIGN(auto trace, co_await LocalTrace::Start(std::move(plan), services_));
  if (is_stopping_) trace->Stop();
  versions_[key] = std::make_shared<Version>(*this, std::move(trace));
  ++attachments_;
  StartTask(services_->daemon_state.executor, Keep(shared_from_this(), key));
  Say(fmt::format("attached to {} in {}{}", sites, status.st_nlink == 0 ? "an older " : "", path_));
  co_return Ok{};
}

Task<> StandingProbe::Keep(std::shared_ptr<StandingProbe> self, FileKey key) {
  const std::shared_ptr<Version> version = self->versions_.at(key);
  const std::function<Result<>(pb::Reply&)> on_reply = [&](pb::Reply& reply) {
    return version->OnReply(reply);
  };
  if (const Result<> outcome = co_await version->trace().Run(on_reply); !outcome.ok())
    self->Say(outcome.error().message);
  self->versions_.erase(key);
  // So that a probe that went over its rate rests.
  if (key == self->tried_.key) self->next_try_ns_ = NowNs() + kRetryNs;
}

Task<> StandingProbe::ReviewOldVersions(bool looks_for_more) {
  Running running;
  const std::function<void()> job = [&] {
    running = FindRunningFiles(looks_for_more ? path_ : "");
  };
  co_await services_->workers.Run(job);
  next_retirement_ns_ = NowNs() + kScanNs;
  for (const auto& [key, version] : versions_) {
    // While the file is missing, it may only have been moved aside for a moment.
    if (key != tried_.key && !running.inodes.contains(key.second)) version->trace().Stop();
  }
  for (Fd& file : running.deleted) {
    if (const Result<> attached = co_await Attach(std::move(file)); !attached.ok())
      Say("not attached to an older version that still runs: " + attached.error().message);
  }
}

void StandingProbe::Refresh() {
  for (const auto& [key, version] : versions_) version->Refresh();
}

bool StandingProbe::IsRefreshing() const {
  return std::ranges::any_of(versions_,
                             [](const auto& entry) { return entry.second->IsRefreshing(); });
}

void StandingProbe::Write(Exposition& out) const {
  const std::string label = Label("probe", config_.name);
  const auto current = versions_.find(seen_.key);
  const bool is_up = current != versions_.end() && !current->second->trace().listing()->is_paused;
  out.Add(kUp, label, is_up ? 1 : 0);
  out.Add(kVersions, label, versions_.size());
  out.Add(kAttachments, label, attachments_);
  out.Add(kLost, label, lost_);
  totals_.Write(out);
}

}  // namespace pmud
