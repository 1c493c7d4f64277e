// Tells systemd how the daemon is. Without systemd it does nothing.
#pragma once

#include <systemd/sd-daemon.h>

#include <cstdint>

#include "common/clock.h"

namespace pmud {

class Supervisor {
 public:
  Supervisor() {
    uint64_t patience_us = 0;
    if (sd_watchdog_enabled(0, &patience_us) > 0) interval_ns_ = patience_us * 1000 / 4;
  }

  static void SayReady() { sd_notify(0, "READY=1"); }
  static void SayReloading() { sd_notify(0, "RELOADING=1"); }
  static void SayStopping() { sd_notify(0, "STOPPING=1"); }

  // Feeds the watchdog, from the thread that runs the sessions. Returns how long it may wait.
  uint64_t Reassure() {
    if (NowNs() - reassured_ns_ >= interval_ns_) {
      sd_notify(0, "WATCHDOG=1");
      reassured_ns_ = NowNs();
    }
    return interval_ns_;
  }

 private:
  uint64_t interval_ns_ = UINT64_MAX;
  uint64_t reassured_ns_ = 0;
};

}  // namespace pmud
