// musl has no unwind tables, and is its own loader. libc still means it, and stacks get through it.
#include <filesystem>
#include <set>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

#ifdef __x86_64__

using Musl = KernelTest;

constexpr const char* kMuslLoader = "/lib/ld-musl-x86_64.so.1";

// The functions of callbacks.c in a stack.
Words OwnFunctions(const JsonRecord& sample) {
  const Words own{"leaf",      "compare", "sorts",  "in_thread", "on_write", "prints",
                  "on_signal", "waits",   "on_end", "ends",      "main"};
  Words found = sample.Functions();
  std::erase_if(found, [&](const std::string& name) { return std::ranges::count(own, name) == 0; });
  return found;
}

class MuslBuilds : public KernelTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(MuslBuilds, HaveWholeStacksInCallbacksThreadsAndSignalHandlers) {
  const Trace trace = ProbeProgram(GetParam(), "leaf");
  std::set<Words> stacks;
  for (const JsonRecord& sample : trace.samples) {
    EXPECT_TRUE(sample.stack_complete) << ::testing::PrintToString(sample.Functions());
    stacks.insert(OwnFunctions(sample));
  }
  EXPECT_THAT(stacks, UnorderedElementsAre(ElementsAre("leaf", "compare", "sorts", "main"),
                                           ElementsAre("leaf", "compare", "sorts", "in_thread"),
                                           ElementsAre("leaf", "on_write", "prints", "main"),
                                           ElementsAre("leaf", "on_signal", "waits", "main"),
                                           ElementsAre("leaf", "on_end", "ends", "main")));
  EXPECT_EQ(trace.samples.at(0).stack.back().function, "_start");
}

INSTANTIATE_TEST_SUITE_P(, MuslBuilds, ::testing::Values("callbacks_musl", "callbacks_musl_static"),
                         [](const auto& build) { return build.param; });

// The static library has all of musl's names, and the shared one only those that it exports.
TEST_F(Musl, AStrippedLibraryHasTheSameFramesAndNoWrongName) {
  const Trace named = ProbeProgram("callbacks_musl_static", "leaf");
  const Trace stripped = ProbeProgram("callbacks_musl", "leaf");
  EXPECT_THAT(named.samples.at(1).Functions(),
              ElementsAre("leaf", "compare", "trinkle", "qsort_r", "sorts", "in_thread", "start",
                          "__clone"));
  ASSERT_EQ(stripped.samples.size(), named.samples.size());
  for (size_t i = 0; i < named.samples.size(); ++i) {
    const Words all = named.samples[i].Functions();
    const Words some = stripped.samples[i].Functions();
    ASSERT_EQ(some.size(), all.size()) << ::testing::PrintToString(all);
    for (size_t j = 0; j < all.size(); ++j) EXPECT_THAT(some[j], ::testing::AnyOf("", all[j]));
  }
}

TEST_F(Musl, AProgramWithoutAnySymbolsHasTheSameFrames) {
  const Trace named = ProbeProgram("callbacks_musl_static", "leaf");
  const std::string bare = CopyIn(Program("callbacks_musl_static"), "bare");
  Shell("strip --keep-symbol=leaf bare");
  const Trace stripped = RunJson({"probe", bare + ":leaf", "--", bare});
  ASSERT_EQ(stripped.samples.size(), named.samples.size());
  EXPECT_EQ(stripped.CompleteStacks(), named.samples.size());
  const auto addresses = [](const JsonRecord& sample) {
    std::vector<uint64_t> all;
    for (const JsonFrame& frame : sample.stack) all.push_back(frame.address);
    return all;
  };
  for (size_t i = 0; i < named.samples.size(); ++i)
    EXPECT_EQ(addresses(stripped.samples[i]), addresses(named.samples[i]));
}

TEST_F(Musl, TheKernelWalksItsStacksOnceItHasTheRules) {
  Puppet puppet({Program("puppet_musl")});
  Tracer tracer(JsonClient({"probe", "puppet_musl:f", "-p", puppet.pid_text()}));
  for (int i = 0; i < 3; ++i) {
    puppet.Do("f 1");
    tracer.AwaitOut("\n");
  }
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.CompleteStacks(), 3);
  EXPECT_EQ(trace.samples.at(2).stack, trace.samples[0].stack);
  EXPECT_GE(trace.summary.at("copied_stacks"), 1);
  // An agent gets its rules from another thread, a moment after the first sample is sent.
  EXPECT_LE(trace.summary.at("copied_stacks"), RunsWithFast() ? 2 : 1);
}

// On Alpine the library is a file with the loader's name. This copy is not one that root installed,
// so pmud may not run it to learn the program's libraries.
TEST_F(Musl, LibcIsTheTargetsOwnWhereverThatIs) {
  const std::string loader = CopyIn(std::filesystem::canonical(kMuslLoader), "ld-musl-x86_64.so.1");
  Shell(fmt::format("musl-gcc -O2 {} -Wl,--dynamic-linker={} -o alpine",
                    SourceFile("tests/programs/callbacks.c"), loader));
  const auto expect_both_calls = [&](const Trace& trace) {
    ASSERT_EQ(trace.samples.size(), 2) << trace.err;
    EXPECT_EQ(trace.samples[0].stack.at(0).module, loader);
    EXPECT_THAT(trace.samples[0].FunctionsUpTo("main"), ElementsAre("qsort", "sorts", "main"));
    EXPECT_THAT(trace.err, Not(HasSubstr("does not use")));
  };
  for (const char* spec : {"libc:qsort", "libc.musl-x86_64.so.1:qsort", "qsort"}) {
    SCOPED_TRACE(spec);
    expect_both_calls(RunJson({"probe", spec, "--", Path("alpine")}));
    Puppet running({Path("alpine")});
    Tracer tracer(JsonClient({"probe", spec, "-p", running.pid_text()}));
    running.Finish();
    expect_both_calls(tracer.Wait());
  }
}

TEST_F(Musl, AStaticProgramIsNamedAsTheFileToProbe) {
  const std::string program = Program("callbacks_musl_static");
  EXPECT_THAT(RunJson({"stat", "libc:qsort", "--", program}).err,
              HasSubstr("the target takes qsort from " + program));
  EXPECT_EQ(RunJson({"stat", "qsort", "--", program}).summary.at("hits"), 2);
}

#endif

}  // namespace
}  // namespace pmud::test
