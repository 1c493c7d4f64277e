// Starts, lends and stops the symbolizer processes.
//
// A symbolizer answers one question at a time, and a question about a large file takes seconds, in
// which a running trace's ring buffer would fill. So each request borrows a process for itself. The
// process keeps what it has read when it is given back, which makes the next request quick.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/access/rights.h"
#include "daemon/async/async_channel.h"
#include "daemon/async/async_mutex.h"
#include "daemon/async/task.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// One `pmud --symbolizer`. The process starts when it is first needed, and again after it has
// ended.
class SymbolizerProcess {
 public:
  // The right to talk to the process, which lasts until the last copy of this is destroyed.
  using Turn = std::shared_ptr<void>;

  explicit SymbolizerProcess(const Executor& executor) : executor_(executor), mutex_(executor) {}
  ~SymbolizerProcess() { Stop(); }

  // Returns the pids of all symbolizers that are running.
  static std::vector<pid_t> Running() { return {running_.begin(), running_.end()}; }

  // Waits until no other request is talking to the process, and starts it if need be.
  Task<Result<Turn>> TakeTurn();

  // Sends a question, with a descriptor unless that is -1, and waits for the answer. The caller
  // holds a Turn. A failure ends the process, and has the code ETIMEDOUT if the process hung.
  Task<Result<sym::Answer>> Exchange(const sym::Question& question, int descriptor,
                                     uint64_t timeout_ns);

  // Ends an idle process, which frees its memory and closes the files that it holds.
  void StopIfUnusedFor(uint64_t idle_ns);
  bool is_running() const { return pid_ != 0; }
  uint64_t last_use_ns() const { return last_use_ns_; }

 private:
  Result<> Start();
  void Stop();
  void EndTurn();

  static inline std::set<pid_t> running_;
  Executor executor_;
  AsyncMutex mutex_;
  pid_t pid_ = 0;
  std::unique_ptr<AsyncChannel> channel_;
  int askers_ = 0;  // The tasks that have the turn or wait for it.
  uint64_t last_use_ns_ = 0;
};

class SymbolizerPool {
 public:
  // If a user has more requests than this at once, some of them share a process.
  static constexpr size_t kMaxForUser = 16;

  explicit SymbolizerPool(Executor executor) : executor_(std::move(executor)) {}

  // The process is given back when the last copy of the pointer is destroyed.
  std::shared_ptr<SymbolizerProcess> Borrow(const Rights& rights);

  // Stops the processes that nobody has borrowed: each user's most recently used one after
  // `idle_ns`, and the others after a few seconds.
  void StopIdle(uint64_t idle_ns);

 private:
  Executor executor_;
  // The key is Rights::Key. Users share no process, so what one has read cannot leak to another
  // user, and a process that one user's file has subverted never answers another.
  std::map<std::string, std::vector<std::shared_ptr<SymbolizerProcess>>> by_user_;
};

}  // namespace pmud
