// Hooks the exits of the functions that calls reach by a jump through a pointer.
//
// A call that takes such a jump ends as tail-call until that has been done. It takes a few
// milliseconds, in which a patched program may make 100,000 calls. So where a trace has many
// functions of a file, this hooks the file's likely destinations before the first hit.
#pragma once

#include "daemon/engine/engine_factory.h"
#include "daemon/engine/patch/choice/patch_chooser.h"
#include "daemon/engine/patch/control/patcher.h"

namespace pmud {

class ExitPatcher {
 public:
  ExitPatcher(const EngineContext& context, CodeClaims& claims, Patcher& patcher)
      : context_(context), claims_(claims), patcher_(patcher) {}

  // Each hook slows its function a little, so this adds no more functions than there are probes.
  Task<> FollowLikelyJumps();
  // Follows the jumps that the patcher has seen since the last call.
  Task<> FollowSeenJumps();

 private:
  Task<Result<>> PlanExits(JumpDestination jump, ExitPlanner::Plan& all);
  // Returns whether calls can now go on in every function of the plan.
  Task<bool> Patch(const ExitPlanner::Plan& plan);
  void AddNotice(std::string notice);

  const EngineContext context_;
  CodeClaims& claims_;
  Patcher& patcher_;
  int notices_ = 0;
};

}  // namespace pmud
