// Moves some of a session's probes from patches to uprobes, where another session needs uprobes.
#pragma once

#include "daemon/engine/engine_factory.h"
#include "daemon/engine/patch/control/patcher.h"
#include "daemon/engine/room_requests.h"

namespace pmud {

class RoomMaker {
 public:
  RoomMaker(const EngineContext& context, std::shared_ptr<CodeClaims> claims, Patcher& patcher,
            LoadLateUprobes load_uprobes)
      : context_(context),
        claims_(std::move(claims)),
        patcher_(patcher),
        load_uprobes_(std::move(load_uprobes)) {}

  // After a failure some probes have no engine, so the trace must end.
  Task<Result<>> Grant(const RoomRequest& request);

 private:
  bool IsAboutOurTargets(const RoomRequest& request) const;
  void Announce(const std::set<uint32_t>& probes, uint64_t gap_ns);

  const EngineContext context_;
  const std::shared_ptr<CodeClaims> claims_;
  Patcher& patcher_;
  const LoadLateUprobes load_uprobes_;
};

}  // namespace pmud
