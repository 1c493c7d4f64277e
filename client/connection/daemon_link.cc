#include "client/connection/daemon_link.h"

#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "common/limits.h"
#include "common/os/unix_socket.h"
#include "expr/expression.h"

namespace pmud {
namespace {

constexpr int kGreetingTimeoutMs = 30'000;

Result<std::string> FindDaemonProgram() {
  std::error_code ignored;
  const std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("pmud");
  if (access(beside.c_str(), X_OK) == 0) return beside;
  if (std::optional<std::string> on_path = FindOnPath("pmud")) return *std::move(on_path);
  return Fail(
      "no daemon is running, and there is no pmud beside pmuclient or on PATH. Start pmud.");
}

// It holds none of the client's own descriptors, so a pipeline ends when the client does.
Result<std::unique_ptr<DaemonLink>> StartPrivateDaemon() {
  PMUD_ASSIGN(const std::string program, FindDaemonProgram());
  PMUD_ASSIGN(auto ends, MakeSocketPair());
  PMUD_ASSIGN(const pid_t pid,
              Spawn({program, {"pmud", "--private"}, {ends.second.get(), -1, -1}}));
  return std::make_unique<DaemonLink>(std::move(ends.first), "started for this command", pid);
}

Error Refusal(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || (status.st_mode & S_IWGRP) == 0)
    return Fail("only root may use the pmud at {}. Run pmuclient with sudo.", path);
  const group* allowed = getgrgid(status.st_gid);
  return Fail(
      "only root and members of the group {0} may use the pmud at {1}. Join {0} and log in again, "
      "or run pmuclient with sudo.",
      allowed != nullptr ? allowed->gr_name : std::to_string(status.st_gid), path);
}

Result<std::unique_ptr<DaemonLink>> Reach(const std::string& named, DaemonLink::Need need) {
  const std::string path = named.empty() ? kDefaultSocketPath : named;
  Result<Fd> socket = ConnectTo(path);
  if (socket.ok()) return std::make_unique<DaemonLink>(*std::move(socket), "at " + path, 0);

  const int code = socket.error().code;
  if (named.empty() && need == DaemonLink::Need::kRunningDaemon && code != EACCES)
    return Fail(
        "sessions need a pmud that stays, and none answers at {}. Start one with: sudo systemctl "
        "start pmud",
        path);
  if (named.empty() && (geteuid() == 0 || need == DaemonLink::Need::kReadingFiles))
    return StartPrivateDaemon();
  if (code == EACCES) return Refusal(path);
  if (code != ENOENT && code != ECONNREFUSED) return socket.error();
  if (named.empty())
    return Fail("no pmud answers at {}, and only root can start one. Run pmuclient with sudo.",
                path);
  return Fail("no pmud answers at {}. Start one with: sudo pmud --socket {}", path, path);
}

}  // namespace

DaemonLink::DaemonLink(Fd socket, std::string description, pid_t private_daemon)
    : channel_(std::in_place, std::move(socket), kMaxReplyBytes),
      description_(std::move(description)),
      private_daemon_(private_daemon) {}

// A private daemon exits once it has removed its probes. On an older kernel that may take long, and
// nobody needs to wait for it.
DaemonLink::~DaemonLink() {
  constexpr int kPatienceMs = 150;
  channel_.reset();
  if (private_daemon_ == 0) return;
  if (const Result<Fd> pidfd = OpenPidfd(private_daemon_); pidfd.ok())
    IsReadable(pidfd->get(), kPatienceMs);
  waitpid(private_daemon_, nullptr, WNOHANG);
}

Result<std::unique_ptr<DaemonLink>> DaemonLink::Connect(const std::string& socket, Need need) {
  PMUD_ASSIGN(std::unique_ptr<DaemonLink> link, Reach(socket, need));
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
  return Ok{};
}

uint32_t DaemonLink::Pass(int fd) {
  const auto [entry, is_new] = numbers_.try_emplace(fd, numbers_.size());
  if (is_new) passed_.push_back(fd);
  return entry->second;
}

pb::File DaemonLink::Pass(const FoundFile& file) {
  pb::File named;
  named.set_descriptor(Pass(file.fd->get()));
  named.set_path(file.path);
  named.set_user(file.user);
  for (const Fd& debug_file : *file.debug_files) named.add_debug_files(Pass(debug_file.get()));
  return named;
}

pb::Spec DaemonLink::Pass(const FoundSpec& spec) {
  pb::Spec named;
  named.set_label(spec.label);
  named.set_where(spec.where);
  for (const FoundFile& file : spec.files) *named.add_files() = Pass(file);
  return named;
}

Result<> DaemonLink::Send(const pb::Request& request) {
  std::vector<int> rest = std::exchange(passed_, {});
  pb::Request carrier;
  carrier.mutable_descriptors();
  Result<> sent = Ok{};
  while (sent.ok() && rest.size() > kMaxDescriptorsPerMessage) {
    const auto end = rest.begin() + kMaxDescriptorsPerMessage;
    sent = channel_->Send(carrier, {rest.begin(), end});
    rest.erase(rest.begin(), end);
  }
  if (sent.ok()) sent = channel_->Send(request, std::move(rest));
  // A daemon that has hung up may have said why, which the next Receive will find.
  return sent.ok() || sent.error().code == EPIPE ? Ok{} : sent;
}

Result<> DaemonLink::Receive(pb::Reply& reply) {
  if (const Result<> received = channel_->Receive(reply); !received.ok()) {
    return Fail("lost the daemon: {}. Check that pmud is running, and read its log.",
                received.error().message);
  }
  if (reply.has_error()) return Error{reply.error(), reply.is_wrong_usage() ? kWrongUsage : 0};
  return Ok{};
}

}  // namespace pmud
