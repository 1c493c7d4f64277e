// A mutex for tasks. It protects something that a task uses across several co_awaits, such as a
// question and its answer on a shared socket. Waiting tasks get it in the order of their arrival,
// and the event loop goes on while they wait.
#pragma once

#include <memory>

#include "daemon/async/task.h"

namespace pmud {

class AsyncMutex {
 public:
  explicit AsyncMutex(const Executor& executor);
  ~AsyncMutex();

  Task<> Lock();
  void Unlock();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pmud
