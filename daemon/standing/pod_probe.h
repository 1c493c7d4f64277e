// Keeps a standing probe attached to the containers of the pods that match its selector.
//
// Each container has files of its own, and so gets a session of its own, which ends with its
// cgroup. A container that restarts goes on with the totals that it had.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/standing/pod_finder.h"
#include "daemon/standing/standing_probe.h"

namespace pmud {

class PodProbe final : public StandingProbe {
 public:
  PodProbe(ProbeConfig own_config, LabelSelector selector, std::shared_ptr<Services> own_services,
           Waiter waiter);

 private:
  // One run of a matching container.
  struct ContainerRun {
    MatchingContainer container;
    bool is_attached = false;
    // Its session has ended because it has. The next look drops it.
    bool has_stopped = false;
    bool has_had_file = false;
    uint64_t next_try_ns = 0;
    // Why the last attempt to attach failed.
    std::string error;
  };
  struct Totals {
    ProbeTotals totals;
    uint64_t last_seen_ns = 0;
  };

  Task<Result<>> AttachWhatIsDue() override;
  void OnDetached(const AttachmentKey& key) override;
  bool IsUp() const override;
  void WriteOwn(const std::string& label, Exposition& out) const override;

  void NoteMatches(const std::vector<MatchingContainer>& matches);
  Task<Result<>> Attach(ContainerRun& run);
  ProbeTotals& TotalsOf(const ContainerName& name);
  Result<> FirstProblem() const;

  PodFinder finder_;
  std::map<uint64_t, ContainerRun> runs_;  // The key is the id of the container's cgroup.
  std::map<ContainerName, Totals> totals_;
  uint64_t next_look_ns_ = 0;
  Result<> state_ = Ok{};  // The outcome of the last look, which stands until the next.
};

}  // namespace pmud
