// Coroutines on the daemon's one Asio thread, and the ways in which they wait.
#pragma once

// Boost 1.81's awaitable.hpp needs this and does not include it.
#include <utility>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>
#include <functional>
#include <memory>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

using Executor = boost::asio::any_io_executor;

template <typename T = void>
using Task = boost::asio::awaitable<T>;

// Runs a task by itself. An exception, which can only be a lack of memory, ends just that task.
void StartTask(const Executor& executor, Task<> task);

// Runs both, and finishes when both have.
Task<> RunTogether(Task<> first, Task<> second);

// Lets the other tasks have their turn. A loop that may take long without waiting calls this.
Task<> Yield();

// Sleeps until one of many descriptors has news, Wake is called, or time is up. News that arrives
// between two waits is not missed, and old news does not wake again. Wakeups may be spurious.
class Waiter {
 public:
  static Result<Waiter> Create(const Executor& executor);
  Waiter(Waiter&&) noexcept;
  Waiter& operator=(Waiter&&) noexcept;
  ~Waiter();

  enum class For { kReading, kWriting };
  Result<> Watch(int fd, For use = For::kReading);

  // Even with a timeout of 0, other tasks get their turn.
  Task<> Wait(uint64_t timeout_ns);
  void Wake();

 private:
  struct State;
  explicit Waiter(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Lets one task at a time through, in order of arrival.
class AsyncMutex {
 public:
  explicit AsyncMutex(const Executor& executor);
  ~AsyncMutex();

  Task<> Enter();
  void Leave();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Threads for what blocks in the kernel.
class Workers {
 public:
  Workers();
  // Waits for all jobs.
  ~Workers();

  // On a thread of its own, so that it never waits for another session's job.
  Task<> Run(std::function<void()> job);

  // For jobs that keep a CPU busy. Only a few run at once, which leaves time for running sessions.
  Task<> RunInTurn(std::function<void()> job);

  // For jobs that nobody waits for. They have their own threads, since they may take minutes.
  void RunLater(std::function<void()> job);

 private:
  struct Pools;
  std::unique_ptr<Pools> pools_;
};

}  // namespace pmud
