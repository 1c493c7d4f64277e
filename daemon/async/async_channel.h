// A Channel for coroutines. One task may send while another receives.
#pragma once

#include <memory>
#include <vector>

#include "common/os/channel.h"
#include "daemon/async/task.h"

namespace pmud {

class AsyncChannel {
 public:
  static Result<std::unique_ptr<AsyncChannel>> Open(const Executor& executor, Fd socket,
                                                    size_t max_incoming_bytes);
  AsyncChannel(Channel channel, Waiter reading, Waiter writing)
      : channel_(std::move(channel)), reading_(std::move(reading)), writing_(std::move(writing)) {}

  // Waits as long as the peer likes.
  Task<Result<>> Send(const Message& message, std::vector<int> descriptors = {});

  // Fails with the code ETIMEDOUT.
  Task<Result<>> Receive(Message& message, uint64_t timeout_ns);

  // Makes every call, waiting or yet to come, fail as if the peer had gone.
  void Close();

  Channel& channel() { return channel_; }

 private:
  Channel channel_;
  Waiter reading_;
  Waiter writing_;
};

}  // namespace pmud
