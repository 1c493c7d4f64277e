// The symbolizer processes. One answers a question at a time, and a question about a large file
// takes seconds, in which a running trace's ring would fill. So each request borrows a process for
// itself, and gives it back with all that it has read, for the next one to start warm.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/access/rights.h"
#include "daemon/async/async_channel.h"
#include "daemon/async/task.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// It starts when it is first asked, and again after it has ended.
class SymbolizerProcess {
 public:
  explicit SymbolizerProcess(const Executor& executor) : executor_(executor), mutex_(executor) {}
  ~SymbolizerProcess() { Stop(); }

  // Of all that are running.
  static std::vector<pid_t> Running() { return {running_.begin(), running_.end()}; }

  // Waits until no other request is talking to it, and starts it. The turn lasts as long as the
  // result.
  Task<Result<std::shared_ptr<void>>> TakeTurn();

  // Only in a turn. A failure ends the process, and has the code ETIMEDOUT if that hung.
  Task<Result<sym::Answer>> Exchange(const sym::Question& question, int descriptor,
                                     uint64_t patience_ns);

  // Gives back its memory and the files that it holds open.
  void StopIfUnusedFor(uint64_t idle_ns);
  bool is_running() const { return pid_ != 0; }
  uint64_t last_use_ns() const { return last_use_ns_; }

 private:
  Result<> Start();
  void Stop();

  static inline std::set<pid_t> running_;
  Executor executor_;
  AsyncMutex mutex_;
  pid_t pid_ = 0;
  std::unique_ptr<AsyncChannel> channel_;
  int askers_ = 0;
  uint64_t last_use_ns_ = 0;
};

class SymbolizerPool {
 public:
  // A user's further requests share these.
  static constexpr size_t kMaxForUser = 16;

  explicit SymbolizerPool(Executor executor) : executor_(std::move(executor)) {}

  // It is given back when the last copy of the pointer goes.
  std::shared_ptr<SymbolizerProcess> Borrow(const Rights& rights);

  // Of those that nobody has borrowed, each user keeps the latest for so long, and the rest
  // briefly.
  void StopIdle(uint64_t idle_ns);

 private:
  Executor executor_;
  // Users share none, so nothing that one has read, or been subverted by, reaches another.
  std::map<std::string, std::vector<std::shared_ptr<SymbolizerProcess>>> by_user_;
};

}  // namespace pmud
