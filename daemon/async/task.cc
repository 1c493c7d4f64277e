#include "daemon/async/task.h"

#include <fmt/core.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "daemon/log/log.h"

namespace pmud {
namespace {

namespace asio = boost::asio;

Task<> RunAndLogException(Task<> task) {
  try {
    co_await std::move(task);
  } catch (const std::exception& exception) {
    Log(fmt::format("a task failed: {}", exception.what()));
  }
}

}  // namespace

void StartTask(const Executor& executor, Task<> task) {
  asio::co_spawn(executor, RunAndLogException(std::move(task)), asio::detached);
}

Task<> RunTogether(Task<> first, Task<> second) {
  using asio::experimental::awaitable_operators::operator&&;
  // If one side of && threw, Asio would cancel the other, which may be waiting for a worker thread
  // that still uses its variables. So no exception is allowed to get that far.
  return RunAndLogException(std::move(first)) && RunAndLogException(std::move(second));
}

Task<> Yield() {
  const Executor executor = co_await asio::this_coro::executor;
  co_await asio::post(executor, asio::use_awaitable);
}

}  // namespace pmud
