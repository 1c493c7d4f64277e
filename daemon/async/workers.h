// Threads for work that would stall the event loop: loading BPF programs, attaching and removing
// probes, and reading much of /proc.
//
//   Result<> outcome;
//   const std::function<void()> job = [&] { outcome = SomethingThatBlocks(); };
//   co_await workers.Run(job);
//
// The task is suspended while its job runs, so the job may use the task's local variables.
#pragma once

#include <functional>
#include <memory>

#include "daemon/async/task.h"

namespace pmud {

class Workers {
 public:
  Workers();
  // Waits for all jobs.
  ~Workers();

  // Runs the job on a thread of its own, so that it never waits for another session's job.
  Task<> Run(std::function<void()> job);

  // Runs a job that keeps a CPU busy. Only a few of these run at once, which leaves time for the
  // sessions that are tracing.
  Task<> RunInTurn(std::function<void()> job);

  // Runs a job that nobody waits for, and destroys it on the same thread. These jobs have their own
  // threads, since removing probes may take minutes.
  void RunLater(std::function<void()> job);

 private:
  class Pools;
  std::unique_ptr<Pools> pools_;
};

}  // namespace pmud
