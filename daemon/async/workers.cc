#include "daemon/async/workers.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

namespace pmud {
namespace {

namespace asio = boost::asio;

constexpr int kSharedThreads = 4;
constexpr int kMaxBackgroundThreads = 16;

Task<> CallJob(std::function<void()> job) {
  job();
  co_return;
}

Task<> RunOn(asio::thread_pool& pool, std::function<void()> job) {
  return asio::co_spawn(pool, CallJob(std::move(job)), asio::use_awaitable);
}

}  // namespace

// The background threads are not an asio::thread_pool, because they must end when they run out of
// work. Each idle thread would keep its malloc cache, which is scattered over the heap and stops
// the heap from shrinking.
class Workers::Pools {
 public:
  ~Pools() {
    shared_.join();
    std::unique_lock lock(mutex_);
    thread_ended_.wait(lock, [this] { return background_threads_ == 0; });
  }

  asio::thread_pool& shared() { return shared_; }

  void RunInBackground(std::function<void()> job) {
    {
      const std::lock_guard lock(mutex_);
      background_jobs_.push_back(std::move(job));
      if (background_threads_ == kMaxBackgroundThreads) return;
      ++background_threads_;
    }
    try {
      std::thread(&Pools::RunBackgroundJobs, this).detach();
    } catch (const std::system_error&) {
      // The system has no more threads to give.
      asio::post(shared_, [this] { RunBackgroundJobs(); });
    }
  }

 private:
  void RunBackgroundJobs() {
    std::unique_lock lock(mutex_);
    while (!background_jobs_.empty()) {
      std::function<void()> job = std::move(background_jobs_.front());
      background_jobs_.pop_front();
      lock.unlock();
      job();
      // Destroying what the job has captured may be the slow part, so the lock is not held for it.
      job = nullptr;
      lock.lock();
    }
    --background_threads_;
    thread_ended_.notify_all();
  }

  asio::thread_pool shared_{kSharedThreads};

  std::mutex mutex_;  // Protects the fields below.
  std::condition_variable thread_ended_;
  std::deque<std::function<void()>> background_jobs_;
  int background_threads_ = 0;
};

Workers::Workers() : pools_(std::make_unique<Pools>()) {}
Workers::~Workers() = default;

Task<> Workers::Run(std::function<void()> job) {
  std::optional<asio::thread_pool> own_thread;
  try {
    own_thread.emplace(1);
  } catch (const boost::system::system_error&) {
    // The system has no more threads to give, so the job waits for a shared one.
    own_thread.reset();
  }
  asio::thread_pool& pool = own_thread ? *own_thread : pools_->shared();
  co_await RunOn(pool, std::move(job));
}

Task<> Workers::RunInTurn(std::function<void()> job) {
  return RunOn(pools_->shared(), std::move(job));
}

void Workers::RunLater(std::function<void()> job) { pools_->RunInBackground(std::move(job)); }

}  // namespace pmud
