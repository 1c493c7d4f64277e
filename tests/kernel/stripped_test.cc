// A stripped program gives the same hits as its unstripped self, wherever its names have gone.
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Stripped : public KernelTest {
 protected:
  // "program" and "program.debug".
  void Split() const {
    CopyIn(Program("clones"), "program");
    Shell("objcopy --only-keep-debug program program.debug; strip program");
  }

  Outcome Probe(const std::string& where, const Words& environment = {}) const {
    return RunCommand(environment + JsonClient({"stat", Path("program") + ":" + where, "--by",
                                                "stack", "--", Path("program")}));
  }

  void ExpectNamedHits(const std::string& function, const Words& environment = {}) const {
    const Trace trace = ParseTrace(Probe(function, environment));
    EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair(function, 100)));
    EXPECT_THAT(trace.rows.at(0).Functions(), Contains("main"));
  }

  // A socket that listens on a free port of loopback, and answers nobody.
  static std::pair<Fd, std::string> Listen() {
    Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_TRUE(bind(listener.get(), generic, size) == 0 && listen(listener.get(), 4) == 0 &&
                getsockname(listener.get(), generic, &size) == 0);
    return {std::move(listener), std::to_string(ntohs(address.sin_port))};
  }
};

TEST_F(Stripped, HaveNoNamesButAddressesAndFunctionStarts) {
  Split();
  EXPECT_THAT(Probe("with_cold").err, HasSubstr("stripped"));
  const Trace named =
      RunJson({"stat", Program("clones") + ":with_cold", "--by", "stack", "--", Program("clones")});
  const std::vector<JsonFrame>& expected = named.rows.at(0).stack;
  const std::string address = fmt::format("{:#x}", expected[0].address);
  const Trace trace = ParseTrace(Probe(address));
  ASSERT_EQ(trace.rows.size(), 1);
  EXPECT_EQ(trace.rows[0].count, 100);
  const std::string main_at = fmt::format("{:#x}", expected[1].address - expected[1].offset);
  EXPECT_EQ(trace.rows[0].stack.at(1).function_address, main_at);

  // Its cold part has no name either.
  const Trace calls = RunJson(
      {"stat", Path("program") + ":" + address, "-r", "--by", "caller", "--", Path("program")});
  EXPECT_EQ(calls.rows.at(0).caller, "[program+" + main_at + "]");
  EXPECT_EQ(calls.rows[0].numbers.at("ended.return"), 100);
}

TEST_F(Stripped, HaveThemFromADebuglinkAndTheFileThatDwzShares) {
  CopyIn(Program("clones"), "program");
  CopyIn(Program("clones"), "twin");
  Shell(
      "dwz -m shared.dwz -r program twin; objcopy --only-keep-debug program program.debug; strip "
      "program; objcopy --add-gnu-debuglink=program.debug program");
  ExpectNamedHits("twice_inlined");
}

TEST_F(Stripped, HaveThemFromTheBuildIdFolder) {
  Split();
  const std::string script = R"(
    id=$(readelf -n $0 | sed -n 's/.*Build ID: //p')
    folder=/usr/lib/debug/.build-id/$(echo $id | cut -c-2)
    mount -t tmpfs none /usr/lib/debug
    mkdir -p $folder
    cp $0.debug $folder/$(echo $id | cut -c3-).debug
    exec $1 stat $0:twice_inlined --format json -- $0)";
  EXPECT_EQ(ParseTrace(RunCommand({"unshare", "--mount", "sh", "-ec", script, Path("program"),
                                   ClientPath()}))
                .summary.at("hits"),
            100);
}

TEST_F(Stripped, HaveThemFromMiniDebugInfo) {
  Split();
  Shell(
      "objcopy --strip-debug program.debug mini; rm program.debug; xz mini; objcopy --add-section "
      ".gnu_debugdata=mini.xz program");
  ExpectNamedHits("with_cold");
}

// debuginfod cannot be told to listen on loopback alone, so it gets a network with nothing else.
TEST_F(Stripped, HaveThemFromDebuginfodAndThenFromItsCache) {
  Split();
  Shell("mkdir served; mv program.debug served/");
  Child server({"unshare", "--net", "sh", "-c",
                "busybox ip link set lo up; exec debuginfod -d :memory: -p 8002 -v -c 1 -C 2 -F $0",
                Path("served")});
  server.AwaitErr("started http server");
  const Words environment{"DEBUGINFOD_URLS=http://127.0.0.1:8002",
                          "DEBUGINFOD_CACHE_PATH=" + Path("cache"), "no_proxy=*"};
  const Words inside = environment + Words{"PMUD_SOCKET=" + socket_path(), "nsenter",
                                           "--net=/proc/" + server.pid_text() + "/ns/net", "env"};
  // Until it has scanned the folder, it answers that it has nothing, and that is cached too.
  ASSERT_TRUE(Eventually([&] {
    std::filesystem::remove_all(Path("cache"));
    return Probe("twice_inlined", inside).status == 0;
  }));
  StartDaemon();
  server.Signal(SIGKILL);
  server.Finish();
  ExpectNamedHits("twice_inlined", environment + Words{"unshare", "--net", "env"});
}

TEST_F(Stripped, ASilentDebuginfodCostsOneTimeout) {
  const auto [listener, port] = Listen();
  CopyIn(Program("chain"), "program");
  const Outcome outcome = Probe(
      "c", {"DEBUGINFOD_URLS=http://127.0.0.1:" + port, "DEBUGINFOD_CACHE_PATH=" + Path("cache"),
            "DEBUGINFOD_TIMEOUT=1", "DEBUGINFOD_RETRY_LIMIT=0", "no_proxy=*"});
  EXPECT_EQ(CountOf(outcome.err, "going on without debuginfod"), 1);
  EXPECT_EQ(ParseTrace(outcome).summary.at("hits"), 1);
}

TEST_F(Stripped, GoHasNamesLinesAndStacksFromItsOwnTable) {
  const auto stack_of = [&](const char* program) {
    const Trace trace = ProbeProgram(program, "main.fail", {"panic"}, {"-r"});
    EXPECT_EQ(trace.samples.size(), 2);
    EXPECT_TRUE(trace.samples.at(0).stack_complete);
    Words frames;
    for (const JsonFrame& frame : trace.samples[0].stack)
      frames.push_back(
          fmt::format("{} {}:{}", frame.function.substr(0, frame.function.find(".abi0")),
                      std::filesystem::path(frame.file).filename().native(), frame.line));
    return frames;
  };
  const Words expected = stack_of("calls_go");
  EXPECT_EQ(expected.size(), 5);
  EXPECT_EQ(stack_of("calls_go_stripped"), expected);
}

TEST_F(Stripped, GeneratedCodeIsNamedFromItsPerfMap) {
  Child client(JsonClient({"probe", Program("jit") + ":leaf", "--", Program("jit")}));
  client.AwaitOut("\n");
  const Trace trace = ParseTrace(client.Finish());
  EXPECT_THAT(trace.samples.at(0).FunctionsUpTo("main"),
              ElementsAre("leaf", "inner", "JS:*outer app.js:1", "main"));
  EXPECT_TRUE(trace.samples[0].stack_complete);
}

}  // namespace
}  // namespace pmud::test
