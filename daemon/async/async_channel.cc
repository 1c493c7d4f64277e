#include "daemon/async/async_channel.h"

#include <sys/socket.h>

#include "common/clock.h"

namespace pmud {

Result<std::unique_ptr<AsyncChannel>> AsyncChannel::Open(const Executor& executor, Fd socket,
                                                         size_t max_incoming_bytes) {
  PMUD_ASSIGN(Waiter reading, Waiter::Create(executor));
  PMUD_ASSIGN(Waiter writing, Waiter::Create(executor));
  PMUD_TRY(reading.Watch(socket.get()));
  PMUD_TRY(writing.Watch(socket.get(), Waiter::For::kWriting));
  return std::make_unique<AsyncChannel>(Channel(std::move(socket), max_incoming_bytes),
                                        std::move(reading), std::move(writing));
}

Task<Result<>> AsyncChannel::Send(const Message& message, std::vector<int> descriptors) {
  channel_.Queue(message, std::move(descriptors));
  for (;;) {
    PMUD_CO_ASSIGN(const bool done, channel_.TryFlush());
    if (done) co_return Ok{};
    co_await writing_.Wait(60 * kNsPerSecond);
  }
}

Task<Result<>> AsyncChannel::Receive(Message& message, uint64_t timeout_ns) {
  const uint64_t deadline_ns = NowNs() + timeout_ns;
  for (;;) {
    PMUD_CO_ASSIGN(const bool done, channel_.TryReceive(message));
    if (done) co_return Ok{};
    const uint64_t now_ns = NowNs();
    if (now_ns >= deadline_ns) {
      co_return Error{fmt::format("no message came in {} s", timeout_ns / kNsPerSecond), ETIMEDOUT};
    }
    co_await reading_.Wait(deadline_ns - now_ns);
  }
}

void AsyncChannel::Close() {
  shutdown(channel_.fd(), SHUT_RDWR);
  reading_.Wake();
  writing_.Wake();
}

}  // namespace pmud
