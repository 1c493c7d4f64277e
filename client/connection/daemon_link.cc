#include "client/connection/daemon_link.h"

#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "common/limits.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"
#include "common/os/unix_socket.h"
#include "expr/expression.h"

namespace pmud {
namespace {

constexpr int kGreetingTimeoutMs = 30'000;

Result<std::string> FindDaemonProgram() {
  std::error_code ignored;
  const std::string beside_client =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("pmud");
  if (access(beside_client.c_str(), X_OK) == 0) return beside_client;
  const std::optional<std::string> on_path = FindOnPath("pmud");
  if (on_path) return *on_path;
  return Fail(
      "no daemon is running, and there is no pmud beside pmuclient or on PATH. Start pmud.");
}

// The daemon gets none of the client's own descriptors, so a pipeline ends when the client does.
Result<std::unique_ptr<DaemonLink>> StartPrivateDaemon() {
  PMUD_ASSIGN(const std::string program, FindDaemonProgram());
  PMUD_ASSIGN(auto ends, MakeSocketPair());
  auto& [client_end, daemon_end] = ends;
  PMUD_ASSIGN(const pid_t pid, Spawn({program, {"pmud", "--private"}, {daemon_end.get(), -1, -1}}));
  return std::make_unique<DaemonLink>(std::move(client_end), "started for this command", pid);
}

// The socket's mode and group show who may connect.
Error AccessDenied(const std::string& path) {
  struct stat status {};
  const bool allows_group = stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWGRP) != 0;
  if (!allows_group)
    return Fail("only root may use the pmud at {}. Run pmuclient with sudo.", path);
  const group* allowed = getgrgid(status.st_gid);
  return Fail(
      "only root and members of the group {0} may use the pmud at {1}. Join {0} and log in again, "
      "or run pmuclient with sudo.",
      allowed != nullptr ? allowed->gr_name : std::to_string(status.st_gid), path);
}

Result<std::unique_ptr<DaemonLink>> ConnectOrStartDaemon(const std::string& named_socket,
                                                         DaemonLink::Need need) {
  const bool uses_default = named_socket.empty();
  const std::string path = uses_default ? kDefaultSocketPath : named_socket;
  Result<Fd> socket = ConnectTo(path);
  if (socket.ok()) return std::make_unique<DaemonLink>(*std::move(socket), "at " + path, 0);

  const int code = socket.error().code;
  if (uses_default && need == DaemonLink::Need::kRunningDaemon && code != EACCES) {
    return Fail(
        "sessions need a pmud that stays, and none answers at {}. Start one with: sudo systemctl "
        "start pmud",
        path);
  }
  const bool has_enough_rights = geteuid() == 0 || need == DaemonLink::Need::kReadingFiles;
  if (uses_default && has_enough_rights) return StartPrivateDaemon();
  if (code == EACCES) return AccessDenied(path);
  if (code != ENOENT && code != ECONNREFUSED) return socket.error();
  if (uses_default) {
    return Fail("no pmud answers at {}, and only root can start one. Run pmuclient with sudo.",
                path);
  }
  return Fail("no pmud answers at {0}. Start one with: sudo pmud --socket {0}", path);
}

}  // namespace

DaemonLink::DaemonLink(Fd socket, std::string description, pid_t private_daemon)
    : channel_(std::in_place, std::move(socket), kMaxReplyBytes),
      description_(std::move(description)),
      private_daemon_(private_daemon) {}

// A private daemon exits once it has removed its probes. On an older kernel that may take long, and
// nobody needs to wait for it, so we wait only briefly.
DaemonLink::~DaemonLink() {
  constexpr int kPatienceMs = 150;
  channel_.reset();
  if (private_daemon_ == 0) return;
  const Result<Fd> pidfd = OpenPidfd(private_daemon_);
  if (pidfd.ok()) IsReadable(pidfd->get(), kPatienceMs);
  waitpid(private_daemon_, nullptr, WNOHANG);
}

Result<std::unique_ptr<DaemonLink>> DaemonLink::Connect(const std::string& socket, Need need) {
  PMUD_ASSIGN(std::unique_ptr<DaemonLink> link, ConnectOrStartDaemon(socket, need));
  PMUD_TRY(link->Greet());
  return link;
}

Result<> DaemonLink::Greet() {
  pb::Request request;
  request.mutable_hello()->set_protocol_version(kProtocolVersion);
  request.mutable_hello()->set_software_version(PMUD_VERSION);
  PMUD_TRY(Send(request));
  if (!IsReadable(fd(), kGreetingTimeoutMs)) {
    return Fail("the pmud {} does not answer. Restart it, or check --socket.", description_);
  }
  pb::Reply reply;
  PMUD_TRY(Receive(reply));
  if (reply.hello().protocol_version() != kProtocolVersion) {
    return Fail("the pmud {} speaks protocol {}, and this client {}. Upgrade pmud.", description_,
                reply.hello().protocol_version(), kProtocolVersion);
  }
  description_ = fmt::format("pmud {} {}", reply.hello().software_version(), description_);
  revision_ = reply.hello().revision();
  return Ok{};
}

Result<> DaemonLink::RequireRevision(uint32_t revision, std::string_view feature) const {
  if (revision_ >= revision) return Ok{};
  return Fail("{} is too old for {}. Restart it.", description_, feature);
}

uint32_t DaemonLink::Pass(int fd) {
  const auto [entry, is_new] = number_of_fd_.try_emplace(fd, number_of_fd_.size());
  if (is_new) unsent_fds_.push_back(fd);
  return entry->second;
}

// A message can carry only so many descriptors. The others go ahead, in messages of their own.
Result<> DaemonLink::SendWithDescriptors(const pb::Request& request, std::vector<int> fds) {
  pb::Request only_descriptors;
  only_descriptors.mutable_descriptors();
  while (fds.size() > kMaxDescriptorsPerMessage) {
    const auto end = fds.begin() + kMaxDescriptorsPerMessage;
    PMUD_TRY(channel_->Send(only_descriptors, {fds.begin(), end}));
    fds.erase(fds.begin(), end);
  }
  return channel_->Send(request, std::move(fds));
}

Result<> DaemonLink::Send(const pb::Request& request) {
  Result<> sent = SendWithDescriptors(request, std::exchange(unsent_fds_, {}));
  // A daemon that has hung up may have said why, which the next Receive will find.
  if (!sent.ok() && sent.error().code == EPIPE) return Ok{};
  return sent;
}

Result<> DaemonLink::Receive(pb::Reply& reply) {
  const Result<> received = channel_->Receive(reply);
  if (!received.ok()) {
    return Fail("lost the daemon: {}. Check that pmud is running, and read its log.",
                received.error().message);
  }
  if (reply.has_error()) return Error{reply.error(), reply.is_wrong_usage() ? kWrongUsage : 0};
  return Ok{};
}

Result<pb::Reply> DaemonLink::Ask(const pb::Request& request) {
  PMUD_TRY(Send(request));
  pb::Reply reply;
  PMUD_TRY(Receive(reply));
  return reply;
}

Result<pb::SessionList> AskForSessions(const std::string& socket) {
  PMUD_ASSIGN(const auto daemon, DaemonLink::Connect(socket, DaemonLink::Need::kRunningDaemon));
  pb::Request request;
  request.mutable_sessions();
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
  return reply.sessions();
}

}  // namespace pmud
