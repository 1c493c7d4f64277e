// Lets a session ask the daemon's other sessions to take their patches off the code where it needs
// uprobes. Uprobes can share an instruction, so those sessions then probe that code with uprobes
// too.
//
// A session does the work in its own task, since it may end at any time. So the one that asks
// leaves a request, and waits until nobody holds that any more.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/async/task.h"
#include "daemon/engine/code_claims.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/gate.h"
#include "daemon/files/file_status.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

struct RoomRequest {
  // If there are none, the uprobes go into every process.
  std::vector<pid_t> processes;
  std::map<InodeId, std::vector<uint64_t>> offsets;
};

// A session holds one of these for as long as it has patches, and looks into it at each tick.
using RoomInbox = std::vector<std::shared_ptr<const RoomRequest>>;

// Makes an engine for the uprobes in the claims, for a session that is running already.
using LoadLateUprobes =
    std::function<Task<Result<std::unique_ptr<Engine>>>(std::shared_ptr<CodeClaims>)>;

// What the patch engine needs of the uprobe engine.
struct Neighbours {
  // These two are for making room for other sessions.
  std::shared_ptr<RoomInbox> inbox;
  LoadLateUprobes load_uprobes;
  std::function<Task<Result<std::shared_ptr<Gate>>>()> open_gate;
};

// Use this only on the Asio thread.
class RoomRequests {
 public:
  void Add(const std::shared_ptr<RoomInbox>& inbox) { inboxes_.push_back(inbox); }

  // If a session does not make room, placing the uprobes fails later. `claims` is null unless
  // the session that asks has patches too.
  Task<> MakeRoomFor(const Instrumentation& uprobes, CodeClaims* claims, Executor executor);

 private:
  std::vector<std::weak_ptr<RoomInbox>> inboxes_;
};

}  // namespace pmud
