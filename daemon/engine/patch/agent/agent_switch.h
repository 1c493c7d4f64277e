// Sets the state of all of a session's agents at once, and of each one that is added later. Any
// thread may use it, so a session can arm its patches without waiting for the patcher's thread.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "abi/agent.h"

namespace pmud {

class AgentSwitch {
 public:
  void Set(pmud_agent_state state) {
    const std::scoped_lock lock(mutex_);
    state_ = state;
    for (pmud_control* agent : agents_) std::atomic_ref(agent->state) = state;
  }

  void Add(pmud_control& agent) {
    const std::scoped_lock lock(mutex_);
    agents_.insert(&agent);
    std::atomic_ref(agent.state) = state_;
  }

  void Remove(pmud_control& agent) {
    const std::scoped_lock lock(mutex_);
    agents_.erase(&agent);
  }

 private:
  std::mutex mutex_;
  pmud_agent_state state_ = PMUD_AGENT_MUTED;
  std::set<pmud_control*> agents_;
};

}  // namespace pmud
