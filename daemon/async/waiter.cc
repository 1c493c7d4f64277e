#include "daemon/async/waiter.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/clock.h"
#include "common/os/fd.h"

namespace pmud {

namespace asio = boost::asio;

// Asio would report a descriptor for as long as it has data, and a ring buffer nearly always has
// some. So Asio watches an edge-triggered epoll instance, and that watches the descriptors.
struct Waiter::State {
  asio::posix::stream_descriptor epoll;
  Fd timer;
  bool is_waiting = false;
  bool is_woken = false;

  // `ns` must not be 0, which would disarm the timer.
  void SetTimer(uint64_t ns) const {
    const timespec delay{.tv_sec = static_cast<time_t>(ns / kNsPerSecond),
                         .tv_nsec = static_cast<long>(ns % kNsPerSecond)};
    const itimerspec setting{.it_value = delay};
    timerfd_settime(timer.get(), 0, &setting, nullptr);
  }

  // Consumes the edges that have arrived, so that they do not end the next wait too.
  void DiscardEvents() {
    std::array<epoll_event, 64> events{};
    int count = 0;
    do {
      count = epoll_wait(epoll.native_handle(), events.data(), events.size(), 0);
    } while (count == std::ssize(events));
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
  epoll.Release();  // Asio closes it from here on.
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
  // Wake cancels the wait. With this token Asio returns that as a value, and does not throw it.
  constexpr auto kWithoutThrowing = asio::as_tuple(asio::use_awaitable);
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
  state.DiscardEvents();
}

void Waiter::Wake() {
  state_->is_woken = true;
  if (state_->is_waiting) state_->epoll.cancel();
}

}  // namespace pmud
