// USDT markers fire, with their arguments, and their semaphores are raised only while they must be.
#include <csignal>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using Markers = KernelTest;

TEST_F(Markers, AreListedWithTheirArguments) {
  EXPECT_EQ(
      RunClient({"list", Program("markers") + ":usdt:*:order*"}).out,
      fmt::format("{0}:usdt:shop:order__done\n{0}:usdt:shop:order__start\n", Program("markers")));
  EXPECT_THAT(RunClient({"list", Program("markers")}).out, HasSubstr(":usdt:shop:forms\n"));
  EXPECT_THAT(RunClient({"list", "--long", Program("markers") + ":usdt:shop:order__start"}).out,
              HasSubstr("with a semaphore, with 2 arguments: 8@"));
  EXPECT_THAT(RunClient({"list", Program("markers") + ":usdt:shop:from"}).err,
              HasSubstr("Did you mean \"usdt:shop:forms\""));
}

TEST_F(Markers, HaveArgumentsInEveryFormAndAStack) {
  Puppet program({Program("markers")});
  Tracer tracer(JsonClient({"probe", "markers:usdt:shop:forms", "-p", program.pid_text()}));
  program.Do("");
  const Trace trace = tracer.Stop();
  ASSERT_THAT(trace.Calls(), ElementsAre("usdt:shop:forms(20, -2, 12345, -7, 30)"));
  EXPECT_THAT(trace.samples[0].FunctionsUpTo("main"), ElementsAre("forms", "main"));
}

TEST_F(Markers, ASemaphoreIsRaisedForTheTargetAloneAndLoweredWhenTheDaemonDies) {
  Puppet program({Program("markers")});
  Puppet other({Program("markers")});
  Tracer tracer(JsonClient({"probe", "markers:usdt:shop:order__start", "-a", "item=arg0:str", "-p",
                            program.pid_text()}));
  EXPECT_EQ(program.Do(""), "semaphore 1\n");
  EXPECT_EQ(other.Do(""), "semaphore 0\n");
  tracer.AwaitOut("\"item\":\"inner\"");
  EndDaemon(SIGKILL);
  if (RunsWithFast()) {
    StartDaemon();
    RunClient({"clean", program.pid_text()});
  }
  EXPECT_TRUE(Eventually([&] { return program.Do("") == "semaphore 0\n"; }));
}

TEST_F(Markers, AStartAndAnEndPairLikeACallAndNest) {
  for (const Words& how : {Words{"-r"}, Words{"--until", "order__done"}}) {
    Puppet program({Program("markers")});
    Tracer tracer(JsonClient(Words{"probe", "markers:usdt:shop:order__start", "-a", "item=arg0:str",
                                   "-p", program.pid_text()} +
                             how));
    program.Do("");
    const Trace trace = tracer.Stop();
    ASSERT_THAT(trace.Calls(), ElementsAre("usdt:shop:order__start(\"inner\") = null",
                                           "usdt:shop:order__start(\"outer\") = null"));
    EXPECT_GT(trace.samples[1].numbers.at("duration_ns"),
              trace.samples[0].numbers.at("duration_ns"));
  }
  EXPECT_THAT(RunClient({"probe", Program("markers") + ":usdt:shop:forms", "-r"}).err,
              HasSubstr("--until"));
}

}  // namespace
}  // namespace pmud::test
