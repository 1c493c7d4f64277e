// Sends and receives protobuf messages from a task, without blocking the event loop. It wraps the
// Channel of common/os/channel.h. One task may send while another receives.
#pragma once

#include <memory>
#include <vector>

#include "common/os/channel.h"
#include "daemon/async/task.h"
#include "daemon/async/waiter.h"

namespace pmud {

class AsyncChannel {
 public:
  static Result<std::unique_ptr<AsyncChannel>> Open(const Executor& executor, Fd socket,
                                                    size_t max_incoming_bytes);
  AsyncChannel(Channel channel, Waiter reading, Waiter writing)
      : channel_(std::move(channel)), reading_(std::move(reading)), writing_(std::move(writing)) {}

  // Has no timeout: it waits for as long as the peer takes to read.
  Task<Result<>> Send(const Message& message, std::vector<int> descriptors = {});

  // Fails with the code ETIMEDOUT if no whole message arrives in time.
  Task<Result<>> Receive(Message& message, uint64_t timeout_ns);

  // Makes every current and later call fail as if the peer had gone.
  void Close();

  Channel& channel() { return channel_; }

 private:
  Channel channel_;
  Waiter reading_;
  Waiter writing_;
};

}  // namespace pmud
