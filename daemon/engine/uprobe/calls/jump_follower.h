// Follows calls into code that they reach by a tail jump.
//
// A function that ends in a jump returns from the function that it jumps to, so that one's exits
// need probes too. The plan has those of the targets that can be read from the code. When a call
// jumps anywhere else, such as through a pointer, the kernel reports it, and this class probes the
// exits there for the calls that come later.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/bpf/calls.h"
#include "daemon/engine/code_claims.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/uprobe/placement/placement.h"
#include "daemon/plan/exit_planner.h"
#include "daemon/state/services.h"

namespace pmud {

class JumpFollower {
 public:
  // `claims` is null unless the session also has patches.
  JumpFollower(ExitPlanner& exits, Programs& programs, Placement& placement, Services& services,
               EngineHost& host, std::shared_ptr<CodeClaims> claims)
      : exits_(exits),
        programs_(programs),
        placement_(placement),
        services_(services),
        host_(host),
        claims_(std::move(claims)) {}

  // A jump that cannot be followed becomes a notice.
  Task<> Follow(std::vector<pmud_jump> jumps);

 private:
  struct Destination {
    Fd file;
    std::string path;
    uint64_t offset = 0;
  };

  std::optional<Destination> FindDestination(const pmud_jump& jump) const;
  Task<Result<>> FollowOne(pmud_jump jump);
  Result<> ProbeExits(const ExitPlanner::Plan& plan);
  void AddNotice(std::string notice);

  ExitPlanner& exits_;
  Programs& programs_;
  Placement& placement_;
  Services& services_;
  EngineHost& host_;
  const std::shared_ptr<CodeClaims> claims_;
  int notices_ = 0;
};

}  // namespace pmud
