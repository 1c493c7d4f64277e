// For the tests that type commands as a user would, in a folder that has tests/programs/app.c.
#pragma once

#include <fmt/core.h>

#include "tests/harness/fixture.h"

namespace pmud::test {

class AppTest : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    CopyIn(Program("app"), "app");
    CopyIn(Program("libpick.so"), "libpick.so");
  }

  // A shell's command line, in the test's folder, with pmuclient on its PATH.
  Words Typed(const std::string& line) const {
    const std::string client = ClientPath();
    const std::string folder = client.substr(0, client.rfind('/'));
    return {"PMUD_SOCKET=" + socket_path(), "sh", "-c",
            fmt::format("cd {}; PATH={}:$PATH; exec {}", Path(""), folder, line)};
  }

  // These take the words that follow "pmuclient".
  Outcome Type(const std::string& words) const { return RunCommand(Typed("pmuclient " + words)); }
  Trace TypeJson(const std::string& command, const std::string& words) const {
    return ParseTrace(Type(fmt::format("{} --format json {}", command, words)));
  }

  // Each line that it is given makes it do one round.
  std::unique_ptr<Puppet> StartApp(const std::string& name = "app") const {
    return std::make_unique<Puppet>(Words{Path(name), "wait"});
  }

  static void ExpectRefusal(const Outcome& outcome, int status, const std::string& message) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
};

}  // namespace pmud::test
