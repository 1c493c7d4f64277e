#include "daemon/server/server.h"

#include <malloc.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <csignal>
#include <set>

#include "common/clock.h"
#include "common/limits.h"
#include "common/signals.h"
#include "daemon/server/connection.h"
#include "daemon/server/socket_file.h"
#include "daemon/session/log.h"

namespace pmud {
namespace {

constexpr size_t kMaxConnections = 512;
constexpr uint64_t kTickNs = 200 * kNsPerMs;
// At shutdown, how long clients get to read the end of their traces.
constexpr uint64_t kFarewellNs = 5 * kNsPerSecond;
constexpr uint64_t kSymbolizerIdleNs = 600 * kNsPerSecond;

class Server {
 public:
  Server(Services& services, Waiter waiter, const Signals& signals,
         std::unique_ptr<SocketFile> socket)
      : services_(services),
        waiter_(std::move(waiter)),
        signals_(signals),
        socket_(std::move(socket)) {}

  Result<> Admit(Fd socket) {
    if (connections_.size() >= kMaxConnections) {
      pb::Reply reply;
      reply.set_error(
          fmt::format("pmud has its limit of {} clients. Try again later.", kMaxConnections));
      Channel channel(std::move(socket), 0);
      channel.Queue(reply);
      PMUD_TRY(channel.TryFlush());
      return Error{reply.error()};
    }
    PMUD_ASSIGN(const Caller caller, IdentifyCaller(socket.get()));
    PMUD_ASSIGN(auto client,
                AsyncChannel::Open(services_.executor, std::move(socket), kMaxRequestBytes));
    // The deleter also runs if the task fails.
    const std::shared_ptr<Connection> connection(
        new Connection(std::move(client), caller, services_), [this](Connection* ended) {
          connections_.erase(ended);
          delete ended;
          waiter_.Wake();
        });
    connections_.insert(connection.get());
    StartTask(services_.executor, Serve(connection));
    return Ok{};
  }

  Task<> Run() {
    while ((socket_ || !connections_.empty()) && !ShouldStop()) {
      AcceptAll();
      const bool was_busy = !connections_.empty();
      co_await waiter_.Wait(was_busy ? kTickNs : kSymbolizerIdleNs / 10);
      if (!connections_.empty()) continue;
      services_.symbolizer.StopIfUnusedFor(kSymbolizerIdleNs);
      if (was_busy) malloc_trim(0);
    }
    socket_.reset();
    for (Connection* connection : connections_) connection->Stop();
    for (const uint64_t deadline_ns = NowNs() + kFarewellNs; !connections_.empty();) {
      co_await waiter_.Wait(kTickNs);
      if (NowNs() < deadline_ns) continue;
      for (Connection* connection : connections_) connection->Close();
    }
  }

 private:
  static Task<> Serve(std::shared_ptr<Connection> connection) { co_await connection->Serve(); }

  bool ShouldStop() const {
    while (const std::optional<Signal> signal = signals_.Take()) {
      if (signal->number == SIGIO) continue;  // from a WriteGuard, which its session looks at
      if (signal->number != SIGHUP) return true;
      Log("SIGHUP: there is no config to reload");
    }
    return false;
  }

  // When descriptors have run out, the rest wait in the backlog until a connection ends.
  void AcceptAll() {
    while (socket_) {
      Fd socket(accept4(socket_->fd(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket.valid()) return;
      if (const Result<> admitted = Admit(std::move(socket)); !admitted.ok()) {
        Log(fmt::format("turned a client away: {}", admitted.error().message));
      }
    }
  }

  Services& services_;
  Waiter waiter_;
  const Signals& signals_;
  std::unique_ptr<SocketFile> socket_;
  std::set<Connection*> connections_;
};

// With no path, serves descriptor 0.
Result<> Serve(const std::string* path, DaemonOptions options) {
  // Before there are other threads, so that they block the signals too.
  PMUD_ASSIGN(const Signals signals, Signals::Catch({SIGTERM, SIGINT, SIGHUP, SIGIO}));
  AllowManyDescriptors();
  boost::asio::io_context context(1);
  Services services(context.get_executor(), options);
  PMUD_ASSIGN(Waiter waiter, Waiter::Create(services.executor));
  PMUD_TRY(waiter.Watch(signals.fd()));

  std::unique_ptr<SocketFile> socket;
  if (path != nullptr) {
    PMUD_ASSIGN(socket, SocketFile::Create(*path));
    PMUD_TRY(waiter.Watch(socket->fd()));
    Log(fmt::format("version " PMUD_VERSION ", listening at {}", *path));
  }
  Server server(services, std::move(waiter), signals, std::move(socket));
  if (path == nullptr) PMUD_TRY(server.Admit(Fd(STDIN_FILENO)));
  StartTask(services.executor, server.Run());
  context.run();
  return Ok{};
}

}  // namespace

Result<> ServeSocket(const std::string& path, DaemonOptions options) {
  return Serve(&path, options);
}

Result<> ServeParent(DaemonOptions options) { return Serve(nullptr, options); }

}  // namespace pmud
