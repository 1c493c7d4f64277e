// A probe of the config, kept attached. A probe sits on one version of a file, so after an upgrade
// there is a session for the new one, and one for each old one while a process still runs it.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>

#include "daemon/config/config.h"
#include "daemon/standing/probe_totals.h"
#include "daemon/state/services.h"

namespace pmud {

class StandingProbe : public std::enable_shared_from_this<StandingProbe> {
 public:
  StandingProbe(ProbeConfig config, std::shared_ptr<Services> services, Waiter waiter);

  const ProbeConfig& config() const { return config_; }

  void Start();
  void Stop();

  // Asks the kernel for its counts. Once they have come, Write covers every call up to the asking.
  void Refresh();
  bool IsRefreshing() const;
  void Write(Exposition& out) const;

 private:
  class Version;
  using FileKey = std::pair<dev_t, ino_t>;

  // What must change for a failed attempt to be worth making again at once.
  struct Sighting {
    FileKey key;
    off_t bytes = 0;
    int64_t changed_ns = 0;
    ino_t cgroup = 0;
    bool operator==(const Sighting&) const = default;
  };

  static Task<> Run(std::shared_ptr<StandingProbe> self);
  static Task<> Keep(std::shared_ptr<StandingProbe> self, FileKey key);
  Task<Result<>> Review();
  Task<Result<Sighting>> Look();
  Task<Result<>> Attach(Fd file);
  Task<> ReviewOldVersions(bool looks_for_more);
  void Say(std::string_view news) const;

  const ProbeConfig config_;
  const std::shared_ptr<Services> services_;
  Waiter waiter_;
  ProbeTotals totals_;
  std::map<FileKey, std::shared_ptr<Version>> versions_;
  std::string path_;
  Sighting seen_;
  Sighting tried_;
  uint64_t next_lookup_ns_ = 0;
  uint64_t next_try_ns_ = 0;
  uint64_t next_retirement_ns_ = 0;
  uint64_t attachments_ = 0;
  uint64_t lost_ = 0;
  bool is_stopping_ = false;
};

}  // namespace pmud
