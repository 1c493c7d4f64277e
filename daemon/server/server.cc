#include "daemon/server/server.h"

#include <malloc.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <csignal>
#include <set>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/signals.h"
#include "daemon/access/quotas.h"
#include "daemon/log/log.h"
#include "daemon/server/connection.h"
#include "daemon/server/detached_session.h"
#include "daemon/server/socket_file.h"
#include "daemon/server/systemd.h"
#include "daemon/standing/standing_probes.h"

namespace pmud {
namespace {

constexpr size_t kMaxConnections = 512;
// However many users there are, root can still get in.
constexpr size_t kRootsOwnConnections = 64;
// A member's request is parsed before its size in memory is known.
constexpr size_t kMaxMemberRequestBytes = size_t{1} << 20;
constexpr uint64_t kTickNs = 200 * kNsPerMs;
// At shutdown, how long clients get to read the end of their traces.
constexpr uint64_t kFarewellNs = 5 * kNsPerSecond;
constexpr uint64_t kSymbolizerIdleNs = 600 * kNsPerSecond;

class Server {
 public:
  Server(const ServerOptions& options, DaemonState& daemon_state, Waiter waiter,
         const Signals& signals)
      : options_(options),
        lobby_{.daemon_state = daemon_state, .is_private = options.is_private},
        waiter_(std::move(waiter)),
        signals_(signals),
        standing_probes_(daemon_state, [this] {
          return Health{connections_.size(), lobby_.refusals, is_config_current_};
        }) {}

  Result<> Open() {
    if (options_.is_private) return Admit(Fd(STDIN_FILENO));
    PMUD_ASSIGN(socket_, SocketFile::Open(options_.socket));
    PMUD_TRY(waiter_.Watch(socket_->fd()));
    PMUD_TRY(Configure());
    Log(fmt::format("version " PMUD_VERSION ", listening at {}", socket_->path()));
    supervisor_.SayReady();
    return Ok{};
  }

  Task<> Run() {
    for (uint64_t pause_ns = kTickNs; (socket_ || !connections_.empty()) && !ShouldStop();) {
      AcceptAll();
      pause_ns = connections_.empty() ? std::min(2 * pause_ns, kSymbolizerIdleNs / 10) : kTickNs;
      co_await waiter_.Wait(std::min(pause_ns, supervisor_.Reassure()));
      lobby_.daemon_state.symbolizers.StopIdle(kSymbolizerIdleNs);
      // More than once, since a session's memory is freed only when its probes are gone.
      if (connections_.empty()) malloc_trim(0);
    }
    supervisor_.SayStopping();
    socket_.reset();
    standing_probes_.Stop();
    for (Connection* connection : connections_) connection->Stop();
    for (const auto& [id, session] : lobby_.detached) session->Stop();
    for (const uint64_t deadline_ns = NowNs() + kFarewellNs; !connections_.empty();) {
      co_await waiter_.Wait(kTickNs);
      if (NowNs() < deadline_ns) continue;
      for (Connection* connection : connections_) connection->Close();
    }
  }

 private:
  static Task<> Serve(std::shared_ptr<Connection> connection) { co_await connection->Serve(); }

  // Changes nothing if it fails.
  Result<> Configure() {
    Config config;
    if (!options_.config.empty()) {
      PMUD_ASSIGN(config, ReadConfig(options_.config));
    }
    std::optional<AllowedGroup> group;
    if (const std::string& name =
            options_.allow_group.empty() ? config.allow_group : options_.allow_group;
        !name.empty()) {
      PMUD_ASSIGN(const gid_t gid, FindGroup(name));
      group = {name, gid};
    }
    PMUD_TRY(standing_probes_.Apply(config));
    socket_->OpenTo(group ? std::optional(group->gid) : std::nullopt);
    lobby_.group = group;
    limits_ = config.quotas;
    return Ok{};
  }

  void Reload() {
    if (options_.config.empty()) return Log("SIGHUP: there is no config to reload");
    supervisor_.SayReloading();
    const Result<> reloaded = Configure();
    is_config_current_ = reloaded.ok();
    Log(reloaded.ok() ? "reloaded " + options_.config
                      : "kept the old config: " + reloaded.error().message);
    supervisor_.SayReady();
  }

  Result<> Admit(Fd socket) {
    PMUD_ASSIGN(const Caller caller, IdentifyCaller(socket.get()));
    const Quota quota = quotas_.Of(caller.uid, limits_);
    const bool is_member = caller.uid != 0 && caller.uid != geteuid();
    const size_t most = kMaxConnections - (is_member ? kRootsOwnConnections : 0);
    const Result<Share> place =
        connections_.size() < most
            ? quota.connections.Take(1)
            : Fail("pmud has its limit of {} clients. Try again later.", most);
    if (!place.ok()) {
      ++lobby_.refusals;
      pb::Reply reply;
      reply.set_error(place.error().message);
      Channel channel(std::move(socket), 0);
      channel.Queue(reply);
      PMUD_TRY(channel.TryFlush());
      return Fail("uid {}: {}", caller.uid, reply.error());
    }
    const Executor& executor = lobby_.daemon_state.executor;
    PMUD_ASSIGN(auto client,
                AsyncChannel::Open(executor, std::move(socket),
                                   is_member ? kMaxMemberRequestBytes : kMaxRequestBytes));
    // The deleter also runs if the task fails.
    const std::shared_ptr<Connection> connection(
        new Connection(std::move(client), caller, quota, lobby_),
        [this, held = *place](Connection* ended) {
          connections_.erase(ended);
          delete ended;
          waiter_.Wake();
        });
    connections_.insert(connection.get());
    StartTask(executor, Serve(connection));
    return Ok{};
  }

  bool ShouldStop() {
    while (const std::optional<Signal> signal = signals_.Take()) {
      if (signal->number == SIGIO) continue;  // from a WriteGuard, which its session looks at
      if (signal->number != SIGHUP) return true;
      Reload();
    }
    return false;
  }

  // A flood of clients must not keep sessions from their turn. When descriptors have run out, the
  // rest wait in the backlog until a connection ends.
  void AcceptAll() {
    constexpr int kMaxAtOnce = 64;
    for (int i = 0; socket_ && i < kMaxAtOnce; ++i) {
      Fd socket(accept4(socket_->fd(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket.valid()) return;
      if (const Result<> admitted = Admit(std::move(socket)); !admitted.ok()) {
        LogRefusal(fmt::format("turned a client away: {}", admitted.error().message));
      }
    }
    if (socket_) waiter_.Wake();
  }

  const ServerOptions& options_;
  Lobby lobby_;
  Waiter waiter_;
  const Signals& signals_;
  Supervisor supervisor_;
  StandingProbes standing_probes_;
  Quotas quotas_;
  QuotaLimits limits_;
  bool is_config_current_ = true;
  std::unique_ptr<SocketFile> socket_;
  std::set<Connection*> connections_;
};

}  // namespace

Result<> Serve(const ServerOptions& options) {
  // Before there are other threads, so that they block the signals too.
  PMUD_ASSIGN(const Signals signals, Signals::Catch({SIGTERM, SIGINT, SIGHUP, SIGIO}));
  AllowManyDescriptors();
  mallopt(M_ARENA_MAX, 1);  // malloc_trim gives back only a part of any other
  boost::asio::io_context context(1);
  DaemonState daemon_state(context.get_executor(), options.daemon);
  PMUD_ASSIGN(Waiter waiter, Waiter::Create(daemon_state.executor));
  PMUD_TRY(waiter.Watch(signals.fd()));
  Server server(options, daemon_state, std::move(waiter), signals);
  PMUD_TRY(server.Open());
  StartTask(daemon_state.executor, server.Run());
  context.run();
  return Ok{};
}

}  // namespace pmud
