// The client's end of a conversation with pmud.
//
// The client opens files and processes with the user's own rights, and passes their descriptors to
// the daemon along with the request that names them. If no daemon is running, it starts a private
// one where that can work, which ends with the conversation.
//
//   PMUD_ASSIGN(auto daemon, DaemonLink::Connect(socket, DaemonLink::Need::kTracing));
//   pb::Request request;
//   request.mutable_trace()->add_targets()->set_descriptor(daemon->Pass(pidfd.get()));
//   PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/channel.h"
#include "proto/control.pb.h"

namespace pmud {

class DaemonLink {
 public:
  // What the daemon is needed for. It decides whether a private daemon will do.
  enum class Need {
    kTracing,        // Only root can start a private daemon for this.
    kReadingFiles,   // This needs no rights, so anyone can start a private daemon.
    kRunningDaemon,  // The daemon must outlive this client, so a private one is of no use.
  };

  // `socket` is empty if the user named none. A named socket never leads to a private daemon.
  static Result<std::unique_ptr<DaemonLink>> Connect(const std::string& socket, Need need);

  // `private_daemon` is 0 unless this client started the daemon.
  DaemonLink(Fd socket, std::string description, pid_t private_daemon);
  ~DaemonLink();

  // Returns the number by which the next request refers to `fd`, which must stay open until then.
  uint32_t Pass(int fd);

  Result<> Send(const pb::Request& request);

  // An error reply from the daemon is returned as an error.
  Result<> Receive(pb::Reply& reply);

  // Sends the request, and returns the first reply.
  Result<pb::Reply> Ask(const pb::Request& request);

  // An older daemon would ignore what it does not know. So this fails if its revision is lower than
  // this one. `feature` is what the user asked for, such as "--by tid".
  Result<> RequireRevision(uint32_t revision, std::string_view feature) const;

  int fd() const { return channel_->fd(); }

  // For example, "pmud 0.1.0 at /run/pmud/pmud.sock".
  const std::string& description() const { return description_; }

 private:
  Result<> Greet();
  Result<> SendWithDescriptors(const pb::Request& request, std::vector<int> fds);

  // It is optional only so that the destructor can close it before it waits for the daemon.
  std::optional<Channel> channel_;
  std::string description_;
  pid_t private_daemon_;
  uint32_t revision_ = 0;
  std::vector<int> unsent_fds_;
  std::map<int, uint32_t> number_of_fd_;
};

// Returns the caller's sessions, or everyone's for root.
Result<pb::SessionList> AskForSessions(const std::string& socket);

}  // namespace pmud
