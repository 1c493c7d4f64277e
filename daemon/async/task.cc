#include "daemon/async/task.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "common/clock.h"
#include "daemon/log/log.h"

namespace pmud {
namespace {

namespace asio = boost::asio;

constexpr auto kWithoutThrowing = asio::as_tuple(asio::use_awaitable);
constexpr auto kNever = asio::steady_timer::time_point::max();

void Report(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& exception) {
    Log(fmt::format("a task failed: {}", exception.what()));
  }
}

Task<> Call(std::function<void()> job) {
  job();
  co_return;
}

}  // namespace

void StartTask(const Executor& executor, Task<> task) {
  asio::co_spawn(executor, std::move(task), Report);
}

Task<> RunTogether(Task<> first, Task<> second) {
  const Executor executor = co_await asio::this_coro::executor;
  asio::steady_timer all_done(executor, kNever);
  int running = 2;
  const auto on_done = [&](const std::exception_ptr& failure) {
    Report(failure);
    if (--running == 0) all_done.cancel();
  };
  asio::co_spawn(executor, std::move(first), on_done);
  asio::co_spawn(executor, std::move(second), on_done);
  while (running > 0) co_await all_done.async_wait(kWithoutThrowing);
}

Task<> Yield() { co_await asio::post(co_await asio::this_coro::executor, asio::use_awaitable); }

// Asio would report a descriptor for as long as it has data, and a ring nearly always has some. An
// edge-triggered epoll in between reports only the wakeups that were asked for.
struct Waiter::State {
  asio::posix::stream_descriptor epoll;
  Fd timer;
  bool is_waiting = false;
  bool is_woken = false;

  void SetTimer(uint64_t ns) const {
    ns = std::max<uint64_t>(ns, 1);  // 0 would stop it
    const itimerspec setting{
        .it_value = {static_cast<time_t>(ns / kNsPerSecond), static_cast<long>(ns % kNsPerSecond)}};
    timerfd_settime(timer.get(), 0, &setting, nullptr);
  }
};

Waiter::Waiter(std::unique_ptr<State> state) : state_(std::move(state)) {}
Waiter::Waiter(Waiter&&) noexcept = default;
Waiter& Waiter::operator=(Waiter&&) noexcept = default;
Waiter::~Waiter() = default;

Result<Waiter> Waiter::Create(const Executor& executor) {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  Fd timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!epoll.valid() || !timer.valid()) return FailErrno("pmud cannot wait");
  Waiter waiter(
      std::make_unique<State>(State{asio::posix::stream_descriptor(executor), std::move(timer)}));
  boost::system::error_code error;
  waiter.state_->epoll.assign(epoll.get(), error);
  if (error) return SystemError(error.value(), "pmud cannot wait");
  epoll.Release();
  PMUD_TRY(waiter.Watch(waiter.state_->timer.get()));
  return waiter;
}

Result<> Waiter::Watch(int fd, For use) {
  epoll_event event{.events = EPOLLET | (use == For::kReading ? EPOLLIN : EPOLLOUT)};
  if (epoll_ctl(state_->epoll.native_handle(), EPOLL_CTL_ADD, fd, &event) != 0) {
    return FailErrno("pmud cannot watch a descriptor");
  }
  return Ok{};
}

Task<> Waiter::Wait(uint64_t timeout_ns) {
  State& state = *state_;
  if (timeout_ns == 0 || state.is_woken) {
    co_await asio::post(state.epoll.get_executor(), asio::use_awaitable);
  } else {
    state.SetTimer(timeout_ns);
    state.is_waiting = true;
    co_await state.epoll.async_wait(asio::posix::descriptor_base::wait_read, kWithoutThrowing);
    state.is_waiting = false;
  }
  state.is_woken = false;
  std::array<epoll_event, 64> news{};
  while (epoll_wait(state.epoll.native_handle(), news.data(), news.size(), 0) == std::ssize(news)) {
  }
}

void Waiter::Wake() {
  state_->is_woken = true;
  if (state_->is_waiting) state_->epoll.cancel();
}

struct AsyncMutex::State {
  asio::steady_timer queue;
  bool is_taken = false;
};

AsyncMutex::AsyncMutex(const Executor& executor)
    : state_(std::make_unique<State>(State{asio::steady_timer(executor, kNever)})) {}
AsyncMutex::~AsyncMutex() = default;

Task<> AsyncMutex::Enter() {
  if (std::exchange(state_->is_taken, true)) co_await state_->queue.async_wait(kWithoutThrowing);
}

void AsyncMutex::Leave() { state_->is_taken = state_->queue.cancel_one() > 0; }

// The many threads for the background end when they run out of work. Each would otherwise keep
// malloc's cache for it, which is scattered over the heap and stops that from shrinking.
struct Workers::Pools {
  static constexpr int kMaxBackgroundThreads = 16;

  asio::thread_pool awaited{4};
  std::mutex mutex;
  std::condition_variable thread_ended;
  std::deque<std::function<void()>> jobs;
  int threads = 0;

  void Work() {
    std::unique_lock lock(mutex);
    while (!jobs.empty()) {
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
    --threads;
    thread_ended.notify_all();
  }
};

Workers::Workers() : pools_(std::make_unique<Pools>()) {}

Workers::~Workers() {
  pools_->awaited.join();
  std::unique_lock lock(pools_->mutex);
  pools_->thread_ended.wait(lock, [this] { return pools_->threads == 0; });
}

Task<> Workers::Run(std::function<void()> job) {
  std::optional<asio::thread_pool> own;
  try {
    own.emplace(1);
  } catch (const boost::system::system_error&) {
    own.reset();  // there is no thread to be had, so it shares one
  }
  co_await asio::co_spawn(own ? *own : pools_->awaited, Call(std::move(job)), asio::use_awaitable);
}

Task<> Workers::RunInTurn(std::function<void()> job) {
  return asio::co_spawn(pools_->awaited, Call(std::move(job)), asio::use_awaitable);
}

void Workers::RunLater(std::function<void()> job) {
  {
    const std::lock_guard lock(pools_->mutex);
    pools_->jobs.push_back(std::move(job));
    if (pools_->threads == Pools::kMaxBackgroundThreads) return;
    ++pools_->threads;
  }
  try {
    std::thread(&Pools::Work, pools_.get()).detach();
  } catch (const std::system_error&) {
    asio::post(pools_->awaited, [this] { pools_->Work(); });
  }
}

}  // namespace pmud
