#include "daemon/standing/standing_probe.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "daemon/log/log.h"
#include "daemon/session/local_trace.h"
#include "trace/decoder.h"

namespace pmud {
namespace {

constexpr uint64_t kPollNs = 200 * kNsPerMs;
constexpr uint64_t kSymbolizerIdleNs = 10 * kNsPerSecond;

constexpr Metric kUp{"pmud_probe_up", "gauge",
                     "Whether a standing probe is attached to its file as that is now."};
constexpr Metric kVersions{"pmud_probe_versions", "gauge",
                           "The versions of its file that it is attached to."};
constexpr Metric kAttachments{"pmud_probe_attachments_total", "counter",
                              "How often it has attached."};
constexpr Metric kLost{"pmud_lost_calls_total", "counter", "Calls that are in no other metric."};

}  // namespace

// Decodes one session's packets into totals.
class StandingProbe::Attachment : private TraceSink {
 public:
  Attachment(StandingProbe& probe, ProbeTotals& totals, std::shared_ptr<LocalTrace> trace)
      : probe_(probe), totals_(totals), trace_(std::move(trace)) {}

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
    totals_.Declare(header_);
  }
  void OnSample(const Sample& sample) override { totals_.Add(header_, sample); }
  void OnNotice(std::string_view notice) override { probe_.LogLine(notice); }
  void OnSummary(const pb::Summary& summary) override {
    // Each summary counts from the start of the session.
    probe_.lost_calls_ += summary.lost() - lost_so_far_;
    lost_so_far_ = summary.lost();
  }
  void OnReset() override {}

  StandingProbe& probe_;
  ProbeTotals& totals_;
  const std::shared_ptr<LocalTrace> trace_;
  TraceDecoder decoder_{*this};
  pb::Header header_;
  uint64_t lost_so_far_ = 0;
  uint64_t awaited_tally_ = 0;
};

StandingProbe::StandingProbe(ProbeConfig config, std::shared_ptr<Services> services, Waiter waiter)
    : config_(std::move(config)), services_(std::move(services)), waiter_(std::move(waiter)) {}

void StandingProbe::Start(const std::vector<std::weak_ptr<StandingProbe>>& stopped) {
  for (const std::weak_ptr<StandingProbe>& entry : stopped) {
    const std::shared_ptr<StandingProbe> other = entry.lock();
    if (other && (config_.uses_patches || other->config_.uses_patches))
      predecessors_.push_back(entry);
  }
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

void StandingProbe::StopAttachment(const AttachmentKey& key) {
  attachments_.at(key)->trace().Stop();
}

std::vector<StandingProbe::AttachmentKey> StandingProbe::AttachmentKeys() const {
  std::vector<AttachmentKey> keys;
  keys.reserve(attachments_.size());
  for (const auto& [key, attachment] : attachments_) keys.push_back(key);
  return keys;
}

bool StandingProbe::IsPaused(const AttachmentKey& key) const {
  return attachments_.at(key)->trace().listing()->is_paused;
}

Task<> StandingProbe::AwaitPredecessors() {
  constexpr uint64_t kPauseNs = 5 * kNsPerMs;
  for (const std::weak_ptr<StandingProbe>& other : predecessors_) {
    while (!other.expired() && !is_stopping_) co_await waiter_.Wait(kPauseNs);
  }
  predecessors_.clear();
}

Task<> StandingProbe::Run(std::shared_ptr<StandingProbe> self) {
  co_await self->AwaitPredecessors();
  std::string last_error;  // The same error is logged only once between two attachments.
  while (!self->is_stopping_) {
    const uint64_t times_attached_before = self->times_attached_;
    const Result<> outcome = co_await self->AttachWhatIsDue();
    if (self->times_attached_ != times_attached_before) last_error.clear();
    if (!outcome.ok() && outcome.error().message != last_error) {
      last_error = outcome.error().message;
      self->LogLine("not attached, and will try again: " +
                    last_error.substr(0, last_error.find('\n')));
    }
    self->services_->symbolizer.StopIfUnusedFor(kSymbolizerIdleNs);
    co_await self->waiter_.Wait(kPollNs);
  }
}

Task<Result<>> StandingProbe::StartAttachment(AttachmentKey key, TracePlan plan,
                                              ProbeTotals& totals, std::string where) {
  const std::string sites = Counted(plan.probes.size(), "site");
  PMUD_CO_ASSIGN(auto trace, co_await LocalTrace::Start(std::move(plan), services_));
  if (is_stopping_) trace->Stop();
  attachments_[key] = std::make_shared<Attachment>(*this, totals, std::move(trace));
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
  self->OnDetached(key);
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
  for (const auto& [key, attachment] : attachments_) versions.insert(key.file);
  out.Add(kUp, label, IsUp() ? 1 : 0);
  out.Add(kVersions, label, versions.size());
  out.Add(kAttachments, label, times_attached_);
  out.Add(kLost, label, lost_calls_);
  WriteOwn(label, out);
}

}  // namespace pmud
