// The thread that puts one session's patches into its targets, keeps them there and takes them off.
//
// It stays attached with ptrace for the whole trace. That is how it learns of each new thread,
// child and program before those run an instruction. A hit does not involve it.
//
// Any thread may call these methods. Those that block wait for the patcher's thread.
#pragma once

#include <atomic>
#include <future>
#include <thread>

#include "daemon/engine/patch/control/patched_targets.h"

namespace pmud {

class Patcher {
 public:
  // Blocks. The patches are silent until Arm. After a failure, no process has any.
  static Result<std::unique_ptr<Patcher>> Attach(PatcherSetup setup);
  Patcher(const Patcher&) = delete;
  ~Patcher() { Finish(); }

  void Arm() { agent_switch_.Set(PMUD_AGENT_ARMED); }
  // No hit begins after this, but calls may still end.
  void Disarm() { agent_switch_.Set(PMUD_AGENT_CLOSING); }

  RecordQueue& records() { return collector_.queue(); }
  uint64_t collected_up_to_ns() const { return collector_.complete_up_to_ns(); }
  SessionRules& rules() { return rules_; }
  const AgentLayout& layout() const { return setup_.layout; }
  Gate* gate() const { return setup_.gate.get(); }
  PatcherNews& news() { return news_; }
  bool Traces(pid_t pid) const;
  // This must not overlap with AddPatches.
  const PatchSets& sets() const { return sets_; }

  // These three block. The first also takes away the sets that its own replace. The last ends the
  // thread, and only one thread may call it.
  void AddPatches(const PatchSets& sets);
  Totals ReadTotals();
  void Finish();

 private:
  using Request = std::packaged_task<void(PatchedTargets&)>;

  explicit Patcher(PatcherSetup setup);
  void Run(std::promise<Result<>> attached);
  Result<> Serve(std::promise<Result<>>& attached);
  // Returns without calling it if the thread has ended.
  void CallOnThread(std::function<void(PatchedTargets&)> action);
  std::vector<Request> TakeRequests();

  const PatcherSetup setup_;
  PatchSets sets_;
  std::atomic<pid_t> tid_ = 0;
  SessionRules rules_;
  Collector collector_;
  AgentSwitch agent_switch_;
  PatcherNews news_;

  std::atomic<bool> must_end_ = false;
  std::mutex mutex_;  // It guards the two below.
  std::vector<Request> requests_;
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace pmud
