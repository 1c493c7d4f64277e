// What one request asks of a symbolizer, and what befalls that, costs no other session anything.
#include <csignal>
#include <filesystem>
#include <set>

#include "common/text.h"
#include "tests/harness/wrapped_daemon.h"

namespace pmud::test {
namespace {

class Symbolizers : public WrappedDaemonTest {
 protected:
  std::set<pid_t> Running() {
    const std::string children =
        ReadWhole(fmt::format("/proc/{0}/task/{0}/children", daemon().pid()));
    std::set<pid_t> pids;
    for (const std::string_view pid : Split(children, ' ')) pids.insert(*ParseNumber<pid_t>(pid));
    return pids;
  }
};

TEST_F(Symbolizers, ATraceGoesOnWhileItsNeighbourWaitsForAnAnswer) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  const pid_t own = *Running().begin();
  RunClient({"list", Program("chain")});
  std::set<pid_t> others = Running();
  others.erase(own);
  ASSERT_EQ(others.size(), 1);

  kill(*others.begin(), SIGSTOP);
  Child neighbour(Client({"list", Program("many")}));
  for (const char* plugin : {"libfirst.so", "libother.so"}) {
    puppet.Do("plugin " + Program(plugin));
    tracer.AwaitOut("\n");
  }
  const Trace trace = tracer.Stop();
  kill(*others.begin(), SIGCONT);
  EXPECT_EQ(trace.CompleteStacks(), 2);
  EXPECT_THAT(trace.samples.at(1).Functions(), Contains("in_other"));
  EXPECT_THAT(trace.err, Not(HasSubstr("symbolizer")));
  EXPECT_THAT(neighbour.Finish().out, HasSubstr("many_4999"));
}

TEST_F(Symbolizers, ATraceLosesNothingBesideRequestsForAHugeLibrary) {
  const std::string library = "/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1";
  if (!std::filesystem::exists(library)) GTEST_SKIP() << "there is no " << library;
  if (!UsesUprobeMulti()) GTEST_SKIP() << "its probes would take hours to remove";
  const std::string copy = CopyIn(library, "libLLVM.so");
  Shell(R"(seq -w 200000 | awk '{ name = "_ZN4huge7f" $1 "Ei"
                                  print ".globl " name "; .type " name ", %function; " name ": ret" }' >huge.s
           gcc -shared -nostdlib huge.s -o libhuge.so)");
  Puppet puppet;
  Tracer tracer(JsonClient({"stat", "puppet:f", "--by", "stack", "-p", puppet.pid_text()}));
  const size_t before = Running().size();
  Child listing(Client({"list", Path("libhuge.so")}));
  Child tracing(Client({"stat", copy + ":*", "-r", "--", "true"}));
  ASSERT_TRUE(Eventually([&] { return Running().size() > before; }));
  puppet.Do("f 800000");
  EXPECT_EQ(CountOf(listing.Finish().out, ":huge::f"), 200'000);
  EXPECT_EQ(tracing.Finish().status, 0);
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("samples"), 800'000);
  EXPECT_EQ(trace.summary.at("cut_stacks"), 0);
}

TEST_F(Symbolizers, TheNextRequestGetsTheWarmOneAndSparesEnd) {
  ProbeProgram("chain", "c");
  const std::set<pid_t> first = Running();
  ASSERT_EQ(first.size(), 1);
  // A trace that only counts has no use for it once it runs.
  Puppet puppet;
  Tracer counting(JsonClient({"stat", "puppet:f", "-p", puppet.pid_text()}));
  Tracer with_stacks(JsonClient(ProbeF(puppet)));
  EXPECT_EQ(Running(), first);

  ProbeProgram("chain", "c");
  EXPECT_EQ(Running().size(), 2);
  with_stacks.Stop();
  EXPECT_TRUE(Eventually([&] { return Running().size() == 1; }));
}

TEST_F(Symbolizers, AFilesFramesComeBackAfterOneHang) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  kill(*Running().begin(), SIGSTOP);
  puppet.Do("f 2");
  tracer.AwaitErr("the symbolizer hung");
  puppet.Do("plugin " + Program("libfirst.so"));
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.CompleteStacks(), 3);
  for (const JsonRecord& sample : trace.samples) EXPECT_THAT(sample.Functions(), Contains("main"));
}

TEST_F(Symbolizers, AFileThatEndsEachOneIsGivenUp) {
  StartDaemonWithFault("FATAL_FILE=libfirst.so");
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  for (const char* plugin : {"libfirst.so", "libfirst.so", "libother.so"}) {
    puppet.Do("plugin " + Program(plugin));
    tracer.AwaitOut("\n");
  }
  const Trace trace = tracer.Stop();
  EXPECT_EQ(CountOf(trace.err, "so it was started again"), 1);
  EXPECT_THAT(trace.err, HasSubstr("stacks are cut at " + Program("libfirst.so")));
  ASSERT_EQ(trace.samples.size(), 3);
  EXPECT_THAT(trace.samples[1].Functions(), ElementsAre("f", ""));
  EXPECT_EQ(trace.samples[1].stack[1].module, Program("libfirst.so"));
  EXPECT_THAT(trace.samples[2].FunctionsUpTo("enter"), ElementsAre("f", "in_other", "enter"));
  EXPECT_TRUE(trace.samples[2].stack_complete);
}

}  // namespace
}  // namespace pmud::test
