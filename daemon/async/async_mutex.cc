#include "daemon/async/async_mutex.h"

#include <boost/asio/experimental/channel.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace pmud {

// The channel has room for one message, and whoever sent that message holds the mutex. Further
// senders wait in Asio's queue until it is received.
struct AsyncMutex::State {
  explicit State(const Executor& executor) : channel(executor, 1) {}

  boost::asio::experimental::channel<void(boost::system::error_code)> channel;
};

AsyncMutex::AsyncMutex(const Executor& executor) : state_(std::make_unique<State>(executor)) {}
AsyncMutex::~AsyncMutex() = default;

Task<> AsyncMutex::Lock() {
  return state_->channel.async_send(boost::system::error_code(), boost::asio::use_awaitable);
}

void AsyncMutex::Unlock() {
  state_->channel.try_receive([](boost::system::error_code) {});
}

}  // namespace pmud
