// For the tests that lose hits or events on purpose.
#pragma once

#include <csignal>
#include <functional>

#include "tests/harness/fixture.h"

namespace pmud::test {

// Nothing empties the buffers while `work` runs. With --fast a thread waits for the daemon as it
// starts and ends, so `work` must not depend on either.
inline void WhileDaemonIsStopped(Child& daemon, const std::function<void()>& work) {
  daemon.Signal(SIGSTOP);
  EXPECT_TRUE(Eventually([&] { return StatusHas(daemon.pid(), "(stopped)"); }));
  work();
  daemon.Signal(SIGCONT);
}

}  // namespace pmud::test
