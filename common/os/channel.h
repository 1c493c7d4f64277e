// Sends and receives protobuf messages, together with file descriptors, over a Unix stream socket.
// On the socket, a message is a 32-bit little-endian length followed by that many bytes. The Try
// functions never block, so any event loop can drive them:
//
//   channel.Queue(request, {file.get()});
//   while (!*channel.TryFlush()) WaitUntilWritable(channel.fd());
//   while (!*channel.TryReceive(reply)) WaitUntilReadable(channel.fd());
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace pmud {

using Message = google::protobuf::MessageLite;

// Once the peer is gone, calls fail with the code EPIPE.
class Channel {
 public:
  Channel(Fd socket, size_t max_incoming_bytes)
      : socket_(std::move(socket)), max_incoming_bytes_(max_incoming_bytes) {}

  int fd() const { return socket_.get(); }

  // Sets the message that TryFlush will send. The previous one must have been flushed, and the
  // caller must keep `descriptors` open until this one has been.
  void Queue(const Message& message, std::vector<int> descriptors = {});

  // These two return true once a whole message has gone or come, and false if they would block.
  Result<bool> TryFlush();
  Result<bool> TryReceive(Message& message);

  // These two block until they are done.
  Result<> Send(const Message& message, std::vector<int> descriptors = {});
  Result<> Receive(Message& message);

  // Returns the descriptors that have arrived since the last call, in order.
  std::vector<Fd> TakeDescriptors() { return std::exchange(incoming_descriptors_, {}); }

 private:
  // Returns true once `incoming_` holds the first `size` bytes of the message.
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
