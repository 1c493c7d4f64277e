#include "daemon/server/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "common/clock.h"

namespace pmud {

Result<std::optional<ActivatedSocket>> TakeActivatedSocket() {
  const int count = sd_listen_fds(/*unset_environment=*/1);
  if (count <= 0) return std::optional<ActivatedSocket>();

  const int socket = SD_LISTEN_FDS_START;
  const bool is_one_unix_listener =
      count == 1 && sd_is_socket_unix(socket, SOCK_STREAM, /*listening=*/1, nullptr, 0) > 0;
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;  // This leaves a NUL after the path.
  if (!is_one_unix_listener ||
      getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return Fail(
        "systemd must pass one listening Unix socket. Give pmud.socket one ListenStream=PATH.");
  }
  return std::optional(ActivatedSocket{Fd(socket), address.sun_path});
}

void NotifyReady() { sd_notify(0, "READY=1"); }
void NotifyReloading() { sd_notify(0, "RELOADING=1"); }
void NotifyStopping() { sd_notify(0, "STOPPING=1"); }

Watchdog::Watchdog() {
  constexpr uint64_t kFeedsPerTimeout = 4;
  uint64_t timeout_us = 0;
  if (sd_watchdog_enabled(0, &timeout_us) > 0) interval_ns_ = timeout_us * 1000 / kFeedsPerTimeout;
}

void Watchdog::FeedIfDue() {
  if (NowNs() - last_fed_ns_ < interval_ns_) return;
  sd_notify(0, "WATCHDOG=1");
  last_fed_ns_ = NowNs();
}

}  // namespace pmud
