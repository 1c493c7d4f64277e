// What people type, coming from perf and bpftrace: SPECs, targets, and the answers to mistakes.
#include <filesystem>

#include "tests/kernel/app_fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::StartsWith;

std::map<std::string, uint64_t> CountsByProbe(const Trace& trace) {
  std::map<std::string, uint64_t> counts;
  for (const JsonRecord& row : trace.rows) counts[row.probe] += row.count;
  return counts;
}

using SpecForms = AppTest;

TEST_F(SpecForms, OfBpftraceAndPerfMeanTheSameFunction) {
  for (const char* spec : {"uprobe:./app:flush", "u:./app:flush", "'uprobe:./app:\"flush\"'",
                           "uprobe:./app:cpp:flush", "probe_app:flush", "-x ./app flush"}) {
    const Trace trace = TypeJson("probe", fmt::format("{} -- ./app", spec));
    EXPECT_THAT(trace.Calls(), ElementsAre("flush()", "flush()")) << spec;
  }
  const Trace two = TypeJson("stat", "'uprobe:./app:slow, u:./app:quick' -- ./app");
  EXPECT_THAT(two.HitsByFunction(), ElementsAre(Pair("quick", 20), Pair("slow", 1)));
}

// The kernel's own uretprobe would put its trampoline on the stack, where an exception dies of it.
TEST_F(SpecForms, OfAReturnAreASafeDashR) {
  for (const char* spec : {"uretprobe:./libpick.so:pick", "ur:libpick:pick", "libpick:pick%return",
                           "pick%return", "probe_libpick:pick__return"}) {
    const Trace trace = TypeJson("probe", fmt::format("{} -- ./app", spec));
    EXPECT_THAT(trace.Calls(), ElementsAre("pick() = 1", "pick() = 2", "pick() = 3")) << spec;
  }
  EXPECT_THAT(Type("explain uretprobe:./app:flush").out, HasSubstr("probes on its own exits"));
}

TEST_F(SpecForms, OfUnderAndUntilNeedNoFileEither) {
  EXPECT_THAT(TypeJson("stat", "libpick:pick --under one_round -- ./app").HitsByFunction(),
              ElementsAre(Pair("pick", 3)));
  const Trace pairs = TypeJson("probe", "one_round --until pick -- ./app");
  ASSERT_EQ(pairs.samples.size(), 1);
  EXPECT_EQ(pairs.samples[0].ended, "return");
}

TEST_F(SpecForms, OfAMarker) {
  for (const char* spec :
       {"usdt:./app:app:round__start", "U:./app:round__start", "usdt:app:round__start",
        "usdt::app:round__start", "sdt_app:round__start", "usdt:round__start"}) {
    const Trace trace = TypeJson("stat", fmt::format("{} -- ./app", spec));
    EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("usdt:app:round__start", 1))) << spec;
  }
}

TEST_F(SpecForms, LeaveAProgramThatIsNamedLikeOneAlone) {
  for (const char* name : {"u", "t", "probe_x"}) {
    CopyIn(Path("app"), name);
    EXPECT_EQ(TypeJson("stat", fmt::format("{0}:flush -- ./{0}", name)).summary.at("hits"), 2);
  }
}

TEST_F(SpecForms, ThatPmudLacksSayWhatToDoInstead) {
  for (const auto& [words, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"probe kprobe:vfs_read", "probes only programs and libraries"},
           {"probe t:syscalls:sys_enter_read", "as in libc:read"},
           {"probe 'uprobe:./app:flush { @ = count(); }'", "takes no { } block"},
           {"stat -e probe_app:flush", "without -e"},
           {"probe ./app:flush -c ./app", "after --"},
           {"probe ./app:flush -x ./app", "-x is for a SPEC without a FILE"},
           {"report", "replay FILE"},
           {"probe ./app:flush --call-graph dwraf", "fp, dwarf, lbr or none"},
           {"probe ./app:flush -g --max-stack 0", "Keep one"},
           {"probe ./app:flush -p 1 -d 1s -- sleep 1", "both say when to stop"}}) {
    ExpectRefusal(Type(words), 2, message);
  }
}

using BareNames = AppTest;

TEST_F(BareNames, MeanTheFunctionInWhicheverFileDefinesIt) {
  const std::string line = LineOf("app.c", "REAL void quick");
  const Trace trace =
      TypeJson("stat", "flush pick only_in_library only_inlined 'wor?' " + line + " -- ./app");
  EXPECT_THAT(CountsByProbe(trace),
              UnorderedElementsAre(Pair("app:flush", 2), Pair("libpick:pick", 3),
                                   Pair("libpick:only_in_library", 3), Pair("app:only_inlined", 1),
                                   Pair("app:work", 18), Pair("app:" + line, 20)));
}

TEST_F(BareNames, WorkOnARunningProcess) {
  const auto app = StartApp();
  Tracer tracer(JsonClient({"stat", "malloc", "--if", "arg0 == 4321", "-p", app->pid_text()}));
  app->Do("");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(CountsByProbe(trace), ElementsAre(Pair("libc:malloc", 5)));
  EXPECT_THAT(trace.err, Not(HasSubstr("another")));
}

TEST_F(BareNames, FollowTheLoaderAndNameTheOthers) {
  const Trace twin = TypeJson("stat", "twin -- ./app");
  EXPECT_THAT(CountsByProbe(twin), ElementsAre(Pair("app:twin", 1)));
  EXPECT_THAT(twin.err, HasSubstr("another in libpick"));

  // It passes each call on to libc, where it must not count again.
  CopyIn(Program("libown.so"), "libown.so");
  Puppet app({"LD_PRELOAD=" + Path("libown.so"), Path("app"), "wait"});
  Tracer tracer(JsonClient({"stat", "malloc", "--if", "arg0 == 4321", "-p", app.pid_text()}));
  app.Do("");
  EXPECT_THAT(CountsByProbe(tracer.Stop()), ElementsAre(Pair("libown:malloc", 5)));
}

TEST_F(BareNames, MayBeQualified) {
  EXPECT_THAT(RunClient({"list", "app::Store::Put", "--", Program("names")}).out,
              HasSubstr("/names:app::Store::Put"));
}

using FileGlobs = AppTest;

TEST_F(FileGlobs, ChooseAmongTheTargetsFilesThatHaveTheFunction) {
  // It matches the glob, but the target does not use it.
  CopyIn(Path("libpick.so"), "libpickle.so");
  for (const char* spec : {"libpi*:pick", "*:pick", "./lib*.so:pick", "uprobe:lib[pq]ick:pick"}) {
    const Trace trace = TypeJson("stat", fmt::format("'{}' -- ./app", spec));
    EXPECT_THAT(CountsByProbe(trace), ElementsAre(Pair("libpick:pick", 3))) << spec;
    EXPECT_THAT(trace.err, Not(HasSubstr("libpickle")));
  }
  EXPECT_THAT(CountsByProbe(TypeJson("stat", "'*:twin' -- ./app")),
              ElementsAre(Pair("app:twin", 1), Pair("libpick:twin", 3)));
}

TEST_F(FileGlobs, GoOnIfOneFileHasNothingThatCanBeProbed) {
  const Trace trace = TypeJson("stat", "-r '*:only_in*' -- ./app");
  EXPECT_THAT(CountsByProbe(trace), ElementsAre(Pair("libpick:only_in_library", 3)));
  EXPECT_THAT(trace.err, HasSubstr("app:only_inlined: it is inlined everywhere"));
}

TEST_F(FileGlobs, WithoutATargetMeanPathsOrInstalledLibraries) {
  EXPECT_EQ(Type("list './lib*:pick'").out, Path("libpick.so") + ":pick\n");
  EXPECT_THAT(Type("list 'libsqlit*:sqlite3_step'").out,
              ContainsRegex("^/[^\n]*/libsqlite3[^\n]*:sqlite3_step\n$"));
}

using Listing = AppTest;

TEST_F(Listing, AProcessShowsItsFilesAndWhereAFunctionIs) {
  const auto app = StartApp();
  const std::string files = Type("list -p " + app->pid_text()).out;
  EXPECT_THAT(files, StartsWith(Path("app") + "\n"));
  EXPECT_THAT(files, HasSubstr(Path("libpick.so") + "\n"));
  EXPECT_EQ(CountOf(files, "/libc.so.6\n"), 1);
  for (const char* spec : {"'*:pick'", "pick", "'pic?'", "'uprobe:*:pick'"})
    EXPECT_EQ(Type(fmt::format("list {} -p app", spec)).out, Path("libpick.so") + ":pick\n");
  EXPECT_EQ(Type("list 'usdt:app:*' -p app").out,
            fmt::format("{0}:usdt:app:round__done\n{0}:usdt:app:round__start\n", Path("app")));
  EXPECT_THAT(Type("list sleep -p app").out, ContainsRegex("^[^\n]*/libc.so.6:sleep\n$"));
  EXPECT_THAT(Type("list libpick -p app").out, HasSubstr("libpick:pick\n"));
}

TEST_F(Listing, AtLengthShowsParametersWithTheirTypes) {
  EXPECT_EQ(Type("list -l ./app:flush").out,
            "./app:flush\tlong int flush(struct cache *cache, const char *name, size_t bytes)\n");
  EXPECT_EQ(Type("list -l ./app:tangled").out,
            "./app:tangled\tvoid tangled(int (*compare)(const void *, const void *), char *const "
            "*words, int (*rows)[4], ...)\n");
  EXPECT_THAT(Type("list -l ./app:slow").out, HasSubstr("\tvoid slow(void)"));
  EXPECT_THAT(Type("list -l ./app:only_inlined").out, HasSubstr("\tvoid only_inlined(int n)"));
  EXPECT_THAT(RunClient({"list", "-l", Program("chain") + ":c"}).out, HasSubstr("no debug info"));
}

using NamedProcesses = AppTest;

TEST_F(NamedProcesses, AreAllTracedAndNamed) {
  CopyIn(Path("app"), "apple");
  const auto first = StartApp();
  const auto second = StartApp();
  const auto other = StartApp("apple");
  Tracer tracer(Typed("pmuclient record flush -p app -o all.pmud"));
  for (Puppet* puppet : {first.get(), second.get(), other.get()}) puppet->Do("");
  EXPECT_THAT(tracer.Interrupt().err,
              HasSubstr(fmt::format("app is processes {}, {}.", first->pid(), second->pid())));
  for (const char* words : {"all.pmud", "all.pmud -p app"}) {
    EXPECT_THAT(TypeJson("replay", words).HitsByPid(),
                UnorderedElementsAre(Pair(first->pid(), 2), Pair(second->pid(), 2)));
  }
  EXPECT_THAT(Type("replay all.pmud -p apple").err, HasSubstr("no sample is of a process named"));
}

TEST_F(NamedProcesses, MayHaveALongNameSpacesOrAPath) {
  const std::string name = "a server with a long name";
  CopyIn(Path("app"), name);
  CopyIn(Path("app"), name + " too");
  const auto meant = StartApp(name);
  const auto other = StartApp(name + " too");
  for (const std::string& typed : {name, "./" + name}) {
    EXPECT_THAT(Type(fmt::format("list -p '{}'", typed)).err,
                HasSubstr(fmt::format("is process {}.", meant->pid())));
  }
}

TEST_F(NamedProcesses, ThatDoNotRunAreAnErrorThatSuggestsOnlyRunningOnes) {
  CopyIn(Path("app"), "shop-server");
  const auto app = StartApp("shop-server");
  ExpectRefusal(Type("stat flush -p shop"), 1, R"(Did you mean "shop-server"?)");
  ExpectRefusal(Type("stat flush -p shop-srever"), 1, R"(Did you mean "shop-server"?)");
  ExpectRefusal(Type("stat flush -p pmuclient -- true"), 1, "no running process is named");
}

using Timers = AppTest;

TEST_F(Timers, SleepBesideAProcessIsADurationAndIsNotTraced) {
  const auto app = StartApp();
  for (const char* sleep : {"sleep 0.05", "/bin/sleep .02s 0.0005m"}) {
    const Trace trace = TypeJson("stat", fmt::format("libc:malloc -p app -- {}", sleep));
    EXPECT_EQ(trace.status, 0);
    EXPECT_EQ(trace.summary.at("hits"), 0);
  }
  EXPECT_EQ(app->Do(""), "done\n");
}

TEST_F(Timers, AnyOtherCommandBesideAProcessEndsTheTraceToo) {
  const auto app = StartApp();
  Tracer tracer(JsonClient({"stat", "flush", "-p", "app", "--", "sh", "-c", "read line; exit 7"}));
  app->Do("");
  const Trace trace = tracer.Wait();
  EXPECT_EQ(trace.summary.at("hits"), 2);
  EXPECT_EQ(trace.status, 7);
}

using CallGraphs = AppTest;

TEST_F(CallGraphs, AreAskedForAsInPerf) {
  for (const char* option :
       {"-g", "--call-graph fp", "--call-graph=dwarf,8192", "--call-graph lbr"}) {
    const Trace trace = TypeJson("stat", fmt::format("{} flush -- ./app", option));
    ASSERT_FALSE(trace.rows.empty()) << option;
    EXPECT_THAT(trace.rows[0].FunctionsUpTo("main"), ElementsAre("flush", "one_round", "main"));
  }
  EXPECT_EQ(TypeJson("probe", "--call-graph fp,2 slow -- ./app").samples.at(0).stack.size(), 2);
  Type("record --call-graph none slow -o bare.pmud -- ./app");
  ExpectRefusal(Type("replay bare.pmud -g"), 2, "has no stacks");
}

using Suggestions = AppTest;

TEST_F(Suggestions, AreCloseAndInTheTarget) {
  CopyIn(Path("app"), "apq");
  for (const auto& [words, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"pikc", R"(Did you mean "pick"?)"},
           {"'*:flsuh'", R"(Did you mean "flush"?)"},
           {"libpikc:pick", R"(Did you mean "libpick"?)"},
           {"./apz:flush", R"(Did you mean "app"?)"},
           {"./app", "Add a function"}}) {
    ExpectRefusal(Type("probe " + words + " -- ./app"), 1, message);
  }
}

TEST_F(Suggestions, OtherwiseSayWherePmudLooked) {
  for (const auto& [words, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"nothing -- ./app", "in app, libpick, libc"},
           {"'libssl*:SSL_read' -- ./app", "pmud looked at app, libpick, libc"},
           {"libsqlte3:f -- ./app", "pmud looked in the target"},
           {"libjvm:JVM_Sleep -- ./app", "Give its path"},
           {"libjvm:JVM_Sleep", "pmud looked among the installed libraries"},
           {"uprobe:./app:f", "./app has no function"},
           {"q:f", "Give its path"}}) {
    const Outcome outcome = Type("probe " + words);
    ExpectRefusal(outcome, 1, message);
    EXPECT_THAT(outcome.err, Not(HasSubstr("Did you mean")));
  }
}

// The program stands for Java's launcher, which loads lib/server/libjvm.so by a path that it makes.
TEST_F(Suggestions, FindALibraryThatTheCommandWillLoadFromItsOwnTree) {
  std::filesystem::create_directories(Path("jdk/bin"));
  std::filesystem::create_directories(Path("jdk/lib/server"));
  CopyIn(Program("puppet"), "jdk/bin/java");
  const std::string library = CopyIn(Program("libfirst.so"), "jdk/lib/server/libjvm.so");
  Tracer tracer(JsonClient({"stat", "libjvm:enter", "--", Path("jdk/bin/java")}));
  tracer.Write("plugin " + library + "\n");
  EXPECT_EQ(tracer.Wait().summary.at("hits"), 1);

  for (const char* spec : {"java:Spin.work", "Spin.work", "libjvm:Spin.work"}) {
    const Outcome outcome = Type(fmt::format("probe {} -- jdk/bin/java", spec));
    ExpectRefusal(outcome, 1, "A Java method cannot be probed");
    EXPECT_THAT(outcome.err, HasSubstr("pmuclient list libjvm"));
  }
}

class DebugDirs : public AppTest {
 protected:
  // Leaves the debug info in "whole.debug". A new file is one that the daemon has not read yet.
  void Strip(const std::string& name, const std::string& options = "") const {
    Shell(
        fmt::format("cp {} whole; objcopy --only-keep-debug whole whole.debug; rm -f {}; "
                    "objcopy --strip-all {} whole {}",
                    Program(name), name, options, name));
  }
};

TEST_F(DebugDirs, AreSearchedInEachUsualLayout) {
  const std::string id = "$(readelf -n app | sed -n 's/.*Build ID: //p')";
  const std::string by_id = fmt::format(".build-id/$(echo {} | sed 's,..,&/,').debug", id);
  for (const std::string& place : Words{"app.debug", "app", by_id, "usr/lib/debug/" + by_id,
                                        id + "/debuginfo", "whole.debug"}) {
    Strip("app", place == "whole.debug" ? "--add-gnu-debuglink=whole.debug" : "");
    Shell(fmt::format("rm -rf d; mkdir -p $(dirname d/{0}); mv whole.debug d/{0}", place));
    ExpectRefusal(Type("stat ./app:flush -- ./app"), 1, "--debug-dir");
    const Trace trace = TypeJson("probe", "flush -a bytes --debug-dir /usr --debug-dir d -- ./app");
    EXPECT_THAT(trace.Calls(), ElementsAre("flush(4096)", "flush(8192)")) << place;
  }
}

TEST_F(DebugDirs, NameTheFramesOfOtherFilesToo) {
  Strip("app");
  Shell("mkdir d; ln -s $PWD/whole.debug d/app.debug");
  const Trace trace = TypeJson("probe", "libpick:pick -n 1 --debug-dir d -- ./app");
  EXPECT_THAT(trace.samples.at(0).FunctionsUpTo("main"), ElementsAre("pick", "one_round", "main"));
}

TEST_F(DebugDirs, ThatAreMissingOrOfAnotherBuildAreSaidToBe) {
  Strip("app");
  Shell("mkdir d; cp " + Program("viewed") + " d/app.debug");
  ExpectRefusal(Type("list ./app:flush --debug-dir d"), 1, "d/app.debug is from another build");
  ExpectRefusal(Type("list ./app:flush --debug-dir nowhere"), 1, "cannot open --debug-dir nowhere");
}

}  // namespace
}  // namespace pmud::test
