// Lets a task sleep until one of several descriptors has news, another task wakes it, or a timeout
// passes.
//
//   PMUD_CO_ASSIGN(Waiter waiter, Waiter::Create(executor));
//   PMUD_CO_TRY(waiter.Watch(socket));
//   while (!IsDone()) co_await waiter.Wait(kTickNs);
//
// It is edge-triggered: news that arrives between two waits is not missed, and data that is left
// unread does not wake the task again. Wait does not say why it returned, and may return early, so
// the caller checks its own condition in a loop.
#pragma once

#include <cstdint>
#include <memory>

#include "common/result.h"
#include "daemon/async/task.h"

namespace pmud {

class Waiter {
 public:
  static Result<Waiter> Create(const Executor& executor);
  Waiter(Waiter&&) noexcept;
  Waiter& operator=(Waiter&&) noexcept;
  ~Waiter();

  enum class For { kReading, kWriting };
  Result<> Watch(int fd, For use = For::kReading);

  // Other tasks get to run even if the timeout is 0.
  Task<> Wait(uint64_t timeout_ns);

  // Ends the current wait, or the next one if the task is not waiting.
  void Wake();

 private:
  struct State;
  explicit Waiter(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace pmud
