#include <gmock/gmock.h>

#include <new>
#include <string>
#include <vector>

#include "daemon/async/async_mutex.h"
#include "daemon/async/event_loop.h"
#include "daemon/async/task.h"
#include "daemon/async/workers.h"

namespace pmud {
namespace {

using Steps = std::vector<std::string>;
using testing::ElementsAre;

Task<> HoldMutex(AsyncMutex& mutex, std::string name, Steps& steps) {
  co_await mutex.Lock();
  steps.push_back(name + " locks");
  co_await Yield();
  steps.push_back(name + " unlocks");
  mutex.Unlock();
}

TEST(AsyncMutex, LetsOneTaskInAtATimeInOrderOfArrival) {
  EventLoop loop;
  AsyncMutex mutex(loop.executor());
  Steps steps;
  for (const char* name : {"a", "b", "c"})
    StartTask(loop.executor(), HoldMutex(mutex, name, steps));
  loop.Run();
  EXPECT_THAT(steps,
              ElementsAre("a locks", "a unlocks", "b locks", "b unlocks", "c locks", "c unlocks"));
}

Task<> RunOutOfMemory() {
  co_await Yield();
  throw std::bad_alloc();
}

// Each co_await would throw if the task had been cancelled.
Task<> DoSlowWork(Workers& workers, Steps& steps) {
  const std::function<void()> job = [] {};
  for (int i = 0; i < 10; ++i) co_await workers.Run(job);
  steps.emplace_back("work done");
}

Task<> FailBesideSlowWork(Workers& workers, Steps& steps) {
  co_await RunTogether(RunOutOfMemory(), DoSlowWork(workers, steps));
  steps.emplace_back("both done");
}

TEST(RunTogether, AnExceptionEndsOnlyItsOwnTask) {
  EventLoop loop;
  Workers workers;
  Steps steps;
  StartTask(loop.executor(), FailBesideSlowWork(workers, steps));
  loop.Run();
  EXPECT_THAT(steps, ElementsAre("work done", "both done"));
}

}  // namespace
}  // namespace pmud
