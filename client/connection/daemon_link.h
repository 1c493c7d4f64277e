// The client's end of a conversation with pmud. It starts a private daemon where that is the thing
// to do, and passes the descriptors that a request names.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/targets/file_finder.h"
#include "common/os/channel.h"
#include "proto/control.pb.h"

namespace pmud {

class DaemonLink {
 public:
  // Reading files needs no rights, so for that anyone gets a private daemon.
  enum class Need { kTracing, kReadingFiles, kRunningDaemon };

  // `socket` is empty if the user named none.
  static Result<std::unique_ptr<DaemonLink>> Connect(const std::string& socket, Need need);
  DaemonLink(Fd socket, std::string description, pid_t private_daemon);
  ~DaemonLink();

  // Each returns how the next request refers to the descriptor, which must stay open until then.
  uint32_t Pass(int fd);
  pb::File Pass(const FoundFile& file);
  pb::Spec Pass(const FoundSpec& spec);

  Result<> Send(const pb::Request& request);

  // The daemon's error reply is returned as an error.
  Result<> Receive(pb::Reply& reply);

  int fd() const { return channel_->fd(); }

  // "pmud 0.1.0 at /run/pmud/pmud.sock"
  const std::string& description() const { return description_; }

 private:
  Result<> Greet();

  std::optional<Channel> channel_;
  std::string description_;
  pid_t private_daemon_;
  std::vector<int> passed_;
  std::map<int, uint32_t> numbers_;
};

}  // namespace pmud
