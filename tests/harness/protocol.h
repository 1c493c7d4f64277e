// Speaks to the daemon directly, to send what pmuclient never would.
#pragma once

// Before channel.h, whose declaration of MessageLite clang-tidy would confuse with GoogleTest's.
#include <google/protobuf/message_lite.h>

#include <string>
#include <vector>

#include "common/limits.h"
#include "common/os/channel.h"
#include "common/os/unix_socket.h"
#include "proto/control.pb.h"
#include "tests/harness/fixture.h"

namespace pmud::test {

inline Channel Connect(const std::string& socket) { return {*ConnectTo(socket), kMaxReplyBytes}; }

inline pb::Reply Exchange(Channel& channel, const pb::Request& request,
                          std::vector<int> descriptors = {}) {
  pb::Reply reply;
  EXPECT_TRUE(channel.Send(request, std::move(descriptors)).ok());
  EXPECT_TRUE(channel.Receive(reply).ok());
  return reply;
}

inline pb::Reply Greet(Channel& channel, uint32_t version = kProtocolVersion) {
  pb::Request hello;
  hello.mutable_hello()->set_protocol_version(version);
  return Exchange(channel, hello);
}

// For a function of the file that is passed first.
inline pb::Request TraceOf(const std::string& function) {
  pb::Request request;
  pb::Spec& spec = *request.mutable_trace()->add_specs();
  spec.set_where(function);
  spec.add_files()->set_descriptor(0);
  return request;
}

}  // namespace pmud::test
