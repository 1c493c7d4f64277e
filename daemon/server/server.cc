#include "daemon/server/server.h"

#include <malloc.h>
#include <sys/socket.h>

#include <csignal>
#include <set>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/signals.h"
#include "daemon/access/quotas.h"
#include "daemon/async/event_loop.h"
#include "daemon/engine/builtin/builtin_engines.h"
#include "daemon/log/log.h"
#include "daemon/server/config_watch.h"
#include "daemon/server/connection.h"
#include "daemon/server/detached_session.h"
#include "daemon/server/socket_file.h"
#include "daemon/server/systemd.h"
#include "daemon/standing/standing_probes.h"

namespace pmud {
namespace {

constexpr size_t kMaxConnections = 512;
// Of those, this many are kept for root, who can then get in however many other users there are.
constexpr size_t kConnectionsReservedForRoot = 64;
// A request is parsed before its size in memory is known, so other users get a lower limit.
constexpr size_t kMaxUnprivilegedRequestBytes = size_t{1} << 20;
constexpr uint64_t kTickNs = 200 * kNsPerMs;
// At shutdown, clients get this long to read the end of their traces.
constexpr uint64_t kShutdownGraceNs = 5 * kNsPerSecond;
constexpr uint64_t kSymbolizerIdleNs = 600 * kNsPerSecond;
constexpr uint64_t kMaxIdleTickNs = kSymbolizerIdleNs / 10;
constexpr uint64_t kConfigWatchNs = kNsPerSecond;

// Tells a client why it gets no connection, without waiting for it to read that.
Result<> SendRefusal(Fd socket, const std::string& reason) {
  pb::Reply reply;
  reply.set_error(reason);
  Channel channel(std::move(socket), 0);
  channel.Queue(reply);
  PMUD_TRY(channel.TryFlush());
  return Ok{};
}

Task<> ServeConnection(std::shared_ptr<Connection> connection) { co_await connection->Serve(); }

class Server {
 public:
  // `waiter` must be watching the descriptor of `signals`.
  Server(const ServerOptions& options, DaemonState& daemon_state, Waiter waiter,
         const Signals& signals)
      : options_(options),
        state_{.daemon_state = daemon_state, .is_private = options.is_private},
        waiter_(std::move(waiter)),
        signals_(signals),
        standing_probes_(daemon_state, [this] {
          return Health{connections_.size(), state_.refusals, is_config_current_};
        }) {}

  Result<> Open() {
    if (options_.is_private) return StartConnection(Fd(STDIN_FILENO));
    PMUD_ASSIGN(socket_, SocketFile::Open(options_.socket));
    PMUD_TRY(waiter_.Watch(socket_->fd()));
    if (options_.watches_config) config_watch_.emplace(options_.config);
    PMUD_TRY(ApplyConfig());
    Log(fmt::format("version " PMUD_VERSION ", listening at {}", socket_->path()));
    NotifyReady();
    return Ok{};
  }

  Task<> Run() {
    co_await ServeUntilStopped();
    co_await ShutDown();
  }

 private:
  Task<> ServeUntilStopped() {
    uint64_t tick_ns = kTickNs;
    // A private daemon has no listening socket, so it ends with its one connection.
    while (socket_ || !connections_.empty()) {
      if (HandleSignals() == AfterSignals::kStop) break;
      AcceptClients();
      // An idle daemon wakes less and less often.
      tick_ns = connections_.empty() ? std::min(2 * tick_ns, kMaxIdleTickNs) : kTickNs;
      if (config_watch_) {
        if (config_watch_->HasChanged()) Reload();
        tick_ns = std::min(tick_ns, kConfigWatchNs);
      }
      watchdog_.FeedIfDue();
      co_await waiter_.Wait(std::min(tick_ns, watchdog_.interval_ns()));
      state_.daemon_state.symbolizers.StopIdle(kSymbolizerIdleNs);
      // This is repeated, since a session's memory is freed only when its probes are gone.
      if (connections_.empty()) malloc_trim(0);
    }
  }

  Task<> ShutDown() {
    NotifyStopping();
    socket_.reset();
    standing_probes_.Stop();
    for (Connection* connection : connections_) connection->Stop();
    for (const auto& [id, session] : state_.detached) session->Stop();

    const uint64_t deadline_ns = NowNs() + kShutdownGraceNs;
    while (!connections_.empty()) {
      co_await waiter_.Wait(kTickNs);
      if (NowNs() < deadline_ns) continue;
      for (Connection* connection : connections_) connection->Close();
    }
  }

  enum class AfterSignals { kContinue, kStop };

  AfterSignals HandleSignals() {
    while (const std::optional<Signal> signal = signals_.Take()) {
      // SIGIO tells of a broken FileLease, which its session finds out for itself.
      if (signal->number == SIGIO) continue;
      if (signal->number != SIGHUP) return AfterSignals::kStop;
      Reload();
    }
    return AfterSignals::kContinue;
  }

  // If this fails, it changes nothing.
  Result<> ApplyConfig() {
    Config config;
    if (!options_.config.empty()) {
      PMUD_ASSIGN(config, ReadConfig(options_.config));
    }
    const std::string& group_name =
        options_.allow_group.empty() ? config.allow_group : options_.allow_group;
    std::optional<AllowedGroup> group;
    if (!group_name.empty()) {
      PMUD_ASSIGN(const gid_t gid, FindGroup(group_name));
      group = {group_name, gid};
    }
    PMUD_TRY(standing_probes_.Apply(config));
    socket_->OpenTo(group ? std::optional(group->gid) : std::nullopt);
    state_.group = group;
    limits_ = config.quotas;
    return Ok{};
  }

  void Reload() {
    if (options_.config.empty()) return Log("SIGHUP: there is no config to reload");
    NotifyReloading();
    const Result<> reloaded = ApplyConfig();
    is_config_current_ = reloaded.ok();
    Log(reloaded.ok() ? "reloaded " + options_.config
                      : "kept the old config: " + reloaded.error().message);
    NotifyReady();
  }

  // Accepts a limited number at a time, so that a flood of clients cannot starve the sessions. If
  // descriptors have run out, the clients wait in the socket's queue until a connection ends.
  void AcceptClients() {
    constexpr int kMaxAtOnce = 64;
    if (!socket_) return;
    for (int i = 0; i < kMaxAtOnce; ++i) {
      Fd socket(accept4(socket_->fd(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket.valid()) return;
      const Result<> started = StartConnection(std::move(socket));
      if (!started.ok())
        LogRefusal(fmt::format("turned a client away: {}", started.error().message));
    }
    // More may be waiting, and the socket will not signal for those again.
    waiter_.Wake();
  }

  Result<Share> TakeConnectionShare(const Quota& quota, bool is_privileged) const {
    const size_t limit = kMaxConnections - (is_privileged ? 0 : kConnectionsReservedForRoot);
    if (connections_.size() >= limit)
      return Fail("pmud has its limit of {} clients. Try again later.", limit);
    return quota.connections.Take(1);
  }

  Result<> StartConnection(Fd socket) {
    PMUD_ASSIGN(const Caller caller, IdentifyCaller(socket.get()));
    const Quota quota = quotas_.Of(caller.uid, limits_);
    const bool is_privileged = caller.uid == 0 || caller.uid == geteuid();
    const Result<Share> share = TakeConnectionShare(quota, is_privileged);
    if (!share.ok()) {
      ++state_.refusals;
      PMUD_TRY(SendRefusal(std::move(socket), share.error().message));
      return Fail("uid {}: {}", caller.uid, share.error().message);
    }

    const Executor& executor = state_.daemon_state.executor;
    const size_t max_bytes = is_privileged ? kMaxRequestBytes : kMaxUnprivilegedRequestBytes;
    PMUD_ASSIGN(auto client, AsyncChannel::Open(executor, std::move(socket), max_bytes));
    // The task owns the connection, so this runs however the task ends. It also holds the share.
    const auto end_connection = [this, held_share = *share](Connection* ended) {
      connections_.erase(ended);
      delete ended;
      waiter_.Wake();
    };
    const std::shared_ptr<Connection> connection(
        new Connection(std::move(client), caller, quota, state_), end_connection);
    connections_.insert(connection.get());
    StartTask(executor, ServeConnection(connection));
    return Ok{};
  }

  const ServerOptions& options_;
  ServerState state_;
  Waiter waiter_;
  const Signals& signals_;
  Watchdog watchdog_;
  StandingProbes standing_probes_;
  Quotas quotas_;
  QuotaLimits limits_;
  bool is_config_current_ = true;
  std::optional<ConfigWatch> config_watch_;
  std::unique_ptr<SocketFile> socket_;  // Null in a private daemon, and after the shutdown began.
  std::set<Connection*> connections_;
};

}  // namespace

Result<> Serve(const ServerOptions& options) {
  // With a config, SIGHUP asks for a reload, which nohup is not meant to prevent.
  const UnderNohup under_nohup =
      options.config.empty() ? UnderNohup::kIgnoreSighup : UnderNohup::kCatchSighup;
  // This comes before any other thread is started, so that they all block the signals too.
  PMUD_ASSIGN(const Signals signals, Signals::Catch({SIGTERM, SIGINT, SIGHUP, SIGIO}, under_nohup));
  AllowManyDescriptors();
  // malloc_trim can shrink only the main arena fully, so all threads are made to use that one.
  mallopt(M_ARENA_MAX, 1);

  EventLoop loop;
  DaemonState daemon_state(loop.executor(), options.daemon);
  daemon_state.engines = MakeBuiltinEngines();
  PMUD_ASSIGN(Waiter waiter, Waiter::Create(daemon_state.executor));
  PMUD_TRY(waiter.Watch(signals.fd()));
  Server server(options, daemon_state, std::move(waiter), signals);
  PMUD_TRY(server.Open());
  StartTask(daemon_state.executor, server.Run());
  loop.Run();
  return Ok{};
}

}  // namespace pmud
