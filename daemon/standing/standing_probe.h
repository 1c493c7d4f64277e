// One probe of the config. It keeps sessions attached, and adds up what they count.
//
// A subclass decides what to attach to: host_probe.h follows a file of this machine, and
// pod_probe.h follows the pods of a selector. Each session is called an attachment.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/async/waiter.h"
#include "daemon/config/config.h"
#include "daemon/files/file_status.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/standing/probe_totals.h"
#include "daemon/state/services.h"

namespace pmud {

class StandingProbe : public std::enable_shared_from_this<StandingProbe> {
 public:
  StandingProbe(ProbeConfig config, std::shared_ptr<Services> services, Waiter waiter);
  virtual ~StandingProbe() = default;

  const ProbeConfig& config() const { return config_; }

  // Its tasks keep the object alive from Start until they have finished after Stop. Patches and
  // other probes stand in each other's way, so it may first wait for some of the `stopped` ones.
  void Start(const std::vector<std::weak_ptr<StandingProbe>>& stopped);
  void Stop();

  // Asks the kernel for its counts. Once IsRefreshing is false, Write covers every call that was
  // made before Refresh.
  void Refresh();
  bool IsRefreshing() const;
  void Write(Exposition& out) const;

 protected:
  // How long a probe rests after it failed to attach or was detached, if nothing changes.
  static constexpr uint64_t kRetryNs = 60 * kNsPerSecond;
  // How often the slow things are done, such as searching for a library.
  static constexpr uint64_t kScanNs = 5 * kNsPerSecond;

  // A version of the file, and with patches a process, or with pods a container's cgroup.
  struct AttachmentKey {
    InodeId file;
    pid_t pid = 0;
    uint64_t cgroup = 0;
    auto operator<=>(const AttachmentKey&) const = default;
  };

  // It is called five times a second.
  virtual Task<Result<>> AttachWhatIsDue() = 0;
  virtual void OnDetached(const AttachmentKey& key) = 0;
  virtual bool IsUp() const = 0;
  // Writes the totals, and the metrics that only this kind of probe has.
  virtual void WriteOwn(const std::string& label, Exposition& out) const = 0;

  // `totals` must last until OnDetached. `where` is for the log.
  Task<Result<>> StartAttachment(AttachmentKey key, TracePlan plan, ProbeTotals& totals,
                                 std::string where);
  std::vector<AttachmentKey> AttachmentKeys() const;
  bool IsAttached(const AttachmentKey& key) const { return attachments_.contains(key); }
  // The probes are out for a while, because the file is being written to.
  bool IsPaused(const AttachmentKey& key) const;
  void StopAttachment(const AttachmentKey& key);
  void StopAttachments();

  Services& services() { return *services_; }
  bool is_stopping() const { return is_stopping_; }
  void LogLine(std::string_view line) const;

 private:
  class Attachment;

  Task<> AwaitPredecessors();
  static Task<> Run(std::shared_ptr<StandingProbe> self);
  static Task<> RunAttachment(std::shared_ptr<StandingProbe> self, AttachmentKey key);

  const ProbeConfig config_;
  const std::shared_ptr<Services> services_;
  Waiter waiter_;
  std::vector<std::weak_ptr<StandingProbe>> predecessors_;
  std::map<AttachmentKey, std::shared_ptr<Attachment>> attachments_;
  uint64_t times_attached_ = 0;
  uint64_t lost_calls_ = 0;
  bool is_stopping_ = false;
};

}  // namespace pmud
