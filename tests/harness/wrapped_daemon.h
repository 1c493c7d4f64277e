// For tests whose daemon must run under another program, or with failing_system.c preloaded.
#pragma once

#include <csignal>
#include <memory>

#include "tests/harness/fixture.h"

namespace pmud::test {

class WrappedDaemonTest : public KernelTest {
 protected:
  // Replaces the test's daemon with one whose command line begins with `wrapper`.
  void StartDaemonUnder(const Words& wrapper, const Words& flags = {}) {
    if (wrapped_) {
      EndWrappedDaemon();
    } else {
      EndDaemon(SIGTERM);
    }
    wrapped_ = std::make_unique<Child>(wrapper + DaemonCommand(flags));
    wrapped_->AwaitErr("listening");
  }

  // `fault` is one of the settings of failing_system.c.
  void StartDaemonWithFault(const std::string& fault) {
    StartDaemonUnder({fault, "LD_PRELOAD=" + Program("libfailing_system.so"),
                      "ASAN_OPTIONS=verify_asan_link_order=0"});
  }

  void TearDown() override {
    if (wrapped_) EndWrappedDaemon();
    KernelTest::TearDown();
  }

 private:
  void EndWrappedDaemon() {
    wrapped_->Signal(SIGTERM);
    const Outcome outcome = wrapped_->Finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  std::unique_ptr<Child> wrapped_;
};

}  // namespace pmud::test
