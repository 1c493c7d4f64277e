// Protobuf messages, with descriptors, over a Unix stream socket. Each is a 32-bit little-endian
// length and that many bytes. The Try functions never block, so any event loop can drive them:
//
//   channel.Queue(request, {file.get()});
//   while (!*channel.TryFlush()) WaitUntilWritable(channel.fd());
//   while (!*channel.TryReceive(reply)) WaitUntilReadable(channel.fd());
#pragma once

#include <google/protobuf/message_lite.h>

#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

using Message = google::protobuf::MessageLite;

// Once the peer is gone, calls fail with the code EPIPE.
class Channel {
 public:
  Channel(Fd socket, size_t max_incoming_bytes)
      : socket_(std::move(socket)), max_incoming_bytes_(max_incoming_bytes) {}

  int fd() const { return socket_.get(); }

  // The previous message must have been flushed, and `descriptors` stay open until this one is.
  void Queue(const Message& message, std::vector<int> descriptors = {});

  // Each returns whether it finished.
  Result<bool> TryFlush();
  Result<bool> TryReceive(Message& message);

  // These two block.
  Result<> Send(const Message& message, std::vector<int> descriptors = {});
  Result<> Receive(Message& message);

  // All that have arrived since the last call, in order.
  std::vector<Fd> TakeDescriptors() { return std::exchange(incoming_descriptors_, {}); }

 private:
  Result<bool> TryFill(size_t size);

  Fd socket_;
  size_t max_incoming_bytes_;
  std::string incoming_;
  size_t received_ = 0;
  std::vector<Fd> incoming_descriptors_;
  std::string outgoing_;
  size_t sent_ = 0;
  std::vector<int> outgoing_descriptors_;
};

}  // namespace pmud
