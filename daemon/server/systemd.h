// What the daemon does when it runs as a systemd service: it takes its socket from systemd, reports
// its state, and feeds the watchdog. Without systemd, all of this does nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

struct ActivatedSocket {
  Fd listener;
  std::string path;
};

// Returns the listening socket that systemd has passed, if it has passed one.
Result<std::optional<ActivatedSocket>> TakeActivatedSocket();

void NotifyReady();
void NotifyReloading();
void NotifyStopping();

// systemd restarts the daemon unless this is fed in time. The event loop feeds it, so a loop that
// is stuck gets noticed.
class Watchdog {
 public:
  Watchdog();

  void FeedIfDue();
  // The longest that the caller may wait before it calls FeedIfDue again.
  uint64_t interval_ns() const { return interval_ns_; }

 private:
  uint64_t interval_ns_ = UINT64_MAX;
  uint64_t last_fed_ns_ = 0;
};

}  // namespace pmud
