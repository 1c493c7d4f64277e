#include "common/os/channel.h"

#include <google/protobuf/message_lite.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/bytes.h"
#include "common/limits.h"

namespace pmud {
namespace {

constexpr size_t kLengthBytes = sizeof(uint32_t);
// The buffer grows in steps as bytes arrive, so that a false length cannot make it take memory.
constexpr size_t kReadStep = size_t{256} << 10;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxDescriptorsPerMessage * sizeof(int))> bytes;
};

Error Closed() { return Error{"the connection was closed", EPIPE}; }

// The result of a Try function whose system call failed with this errno.
Result<bool> NotFinished(int code) {
  if (code == EAGAIN) return false;
  if (code == EPIPE || code == ECONNRESET) return Closed();
  return SystemError(code, "the connection failed");
}

void AttachDescriptors(const std::vector<int>& descriptors, ControlBuffer& control,
                       msghdr& header) {
  const size_t size = descriptors.size() * sizeof(int);
  header.msg_control = &control;
  header.msg_controllen = CMSG_SPACE(size);
  cmsghdr* part = CMSG_FIRSTHDR(&header);
  part->cmsg_len = CMSG_LEN(size);
  part->cmsg_level = SOL_SOCKET;
  part->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(part), descriptors.data(), size);
}

void CollectDescriptors(msghdr& header, std::vector<Fd>& descriptors) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
      descriptors.emplace_back(Load<int>(CMSG_DATA(part) + at));
    }
  }
}

}  // namespace

void Channel::Queue(const Message& message, std::vector<int> descriptors) {
  outgoing_.clear();
  AppendBytes(outgoing_, static_cast<uint32_t>(message.ByteSizeLong()));
  message.AppendToString(&outgoing_);
  sent_ = 0;
  outgoing_descriptors_ = std::move(descriptors);
}

Result<bool> Channel::TryFlush() {
  if (outgoing_descriptors_.size() > kMaxDescriptorsPerMessage) {
    return Fail("a message can carry at most {} descriptors", kMaxDescriptorsPerMessage);
  }
  while (sent_ < outgoing_.size()) {
    iovec data{outgoing_.data() + sent_, outgoing_.size() - sent_};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1};
    ControlBuffer control{};
    if (!outgoing_descriptors_.empty()) AttachDescriptors(outgoing_descriptors_, control, header);
    const ssize_t count = TEMP_FAILURE_RETRY(sendmsg(fd(), &header, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (count < 0) return NotFinished(errno);
    sent_ += count;
    outgoing_descriptors_.clear();
  }
  return true;
}

// It never reads past `size`. That keeps descriptors with their own message, and it means that the
// socket is readable whenever there is more to receive.
Result<bool> Channel::TryFill(size_t size) {
  while (received_ < size) {
    const size_t wanted = std::min(size - received_, kReadStep);
    if (incoming_.size() < received_ + wanted) incoming_.resize(received_ + wanted);
    iovec data{incoming_.data() + received_, wanted};
    ControlBuffer control{};
    msghdr header{.msg_iov = &data,
                  .msg_iovlen = 1,
                  .msg_control = &control,
                  .msg_controllen = sizeof control};
    const ssize_t count =
        TEMP_FAILURE_RETRY(recvmsg(fd(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
    if (count < 0) return NotFinished(errno);
    if (count == 0) return Closed();
    CollectDescriptors(header, incoming_descriptors_);
    if ((header.msg_flags & MSG_CTRUNC) != 0 ||
        incoming_descriptors_.size() > kMaxDescriptorsPerConnection) {
      return Fail("too many descriptors: the limits are {} a message and {} in all",
                  kMaxDescriptorsPerMessage, kMaxDescriptorsPerConnection);
    }
    received_ += count;
  }
  return true;
}

Result<bool> Channel::TryReceive(Message& message) {
  PMUD_ASSIGN(const bool has_length, TryFill(kLengthBytes));
  if (!has_length) return false;
  const size_t length = Load<uint32_t>(incoming_.data());
  if (length > max_incoming_bytes_) {
    return Fail("a message of {} bytes is over the limit of {}", length, max_incoming_bytes_);
  }
  PMUD_ASSIGN(const bool has_body, TryFill(kLengthBytes + length));
  if (!has_body) return false;
  received_ = 0;
  if (!message.ParseFromArray(incoming_.data() + kLengthBytes, static_cast<int>(length))) {
    return Fail("a message is not valid protobuf");
  }
  return true;
}

Result<> Channel::Send(const Message& message, std::vector<int> descriptors) {
  Queue(message, std::move(descriptors));
  for (;;) {
    PMUD_ASSIGN(const bool done, TryFlush());
    if (done) return Ok{};
    pollfd wait{fd(), POLLOUT, 0};
    poll(&wait, 1, -1);
  }
}

Result<> Channel::Receive(Message& message) {
  for (;;) {
    PMUD_ASSIGN(const bool done, TryReceive(message));
    if (done) return Ok{};
    IsReadable(fd(), -1);
  }
}

}  // namespace pmud
