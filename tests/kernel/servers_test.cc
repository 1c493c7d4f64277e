// Debian's Redis and PostgreSQL, from copies of their programs, on Unix sockets.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "common/os/process.h"
#include "tests/kernel/why_fixture.h"

namespace pmud::test {
namespace {

class Redis : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    server_ = std::make_unique<Child>(
        Words{CopyIn("/usr/bin/redis-server", "redis-server"), "--port", "0", "--unixsocket",
              Path("redis"), "--save", "", "--dir", Path(""), "--enable-debug-command", "yes"});
    server_->AwaitOut("accept connections");
  }

  std::string Ask(const Words& command) const {
    return RunCommand(Words{"redis-cli", "-s", Path("redis")} + command).out;
  }

  std::unique_ptr<Child> server_;
};

TEST_F(Redis, AQuickCommandShowsTheProbesOwnShareAndGetsAWarning) {
  Ask({"set", "key", "value"});
  Tracer tracer(JsonClient(
      {"probe", "redis-server:getCommand", "-r", "--max-stack", "0", "-p", server_->pid_text()}));
  EXPECT_EQ(CountOf(Ask({"-r", "200", "get", "key"}), "value\n"), 200);
  const Trace trace = tracer.Stop();
  ASSERT_EQ(trace.samples.size(), 200);
  size_t mostly_overhead = 0;
  for (const JsonRecord& sample : trace.samples) {
    ASSERT_EQ(sample.ended, "return");
    EXPECT_GT(sample.numbers.at("overhead.duration_ns"), 0);
    EXPECT_LE(sample.numbers.at("overhead.duration_ns"), sample.numbers.at("duration_ns"));
    if (2 * sample.numbers.at("overhead.duration_ns") > sample.numbers.at("duration_ns"))
      ++mostly_overhead;
  }
  // How many are depends on the machine.
  EXPECT_EQ(CountOf(trace.err, "mostly the probes' own overhead"), mostly_overhead > 100 ? 1 : 0);
}

TEST_F(Redis, ASlowCommandIsFoundWithItsStack) {
  Ask({"debug", "populate", "50000"});
  Tracer tracer(JsonClient({"probe", "redis-server:keysCommand", "-p", server_->pid_text(), "-r",
                            "--slower-than", "500us", "-e", "page-faults"}));
  EXPECT_EQ(Ask({"keys", "*y:49999"}), "key:49999\n");
  const Trace trace = tracer.Stop();
  ASSERT_EQ(trace.samples.size(), 1);
  EXPECT_THAT(trace.samples[0].Functions(), Contains("processCommand"));
  EXPECT_TRUE(trace.samples[0].stack_complete);
  EXPECT_THAT(trace.err, Not(HasSubstr("overhead")));
}

TEST_F(Redis, ASlowKeysShowsWhereItRan) {
  SKIP_WITH_FALLBACK_BPF("--why");
  Ask({"debug", "populate", "300000"});
  Tracer tracer(JsonClient({"probe", "redis-server:processCommand", "-p", server_->pid_text(),
                            "--why", "--slower-than", "2ms"}));
  EXPECT_EQ(Ask({"keys", "*y:49999"}), "key:49999\n");
  const Json call = LinesOfType(tracer.Stop().out, "sample").at(0);
  EXPECT_EQ(SumOfParts(call.at("why")), call.at("duration_ns"));
  EXPECT_THAT(FunctionsOf(call.at("why").at("profile").at(0).at("stack")),
              testing::IsSupersetOf({"keysCommand", "processCommand", "main"}));
}

class Postgres : public KernelTest {
 protected:
  // Returns the folder, below /usr, of the release that has made the cluster.
  std::string Release() const {
    std::string number;
    std::ifstream(Program("cluster") + "/PG_VERSION") >> number;
    return "lib/postgresql/" + number;
  }

  // The server finds its other files by their place beside it.
  void SetUp() override {
    KernelTest::SetUp();
    std::filesystem::create_directories(Path(Release() + "/bin"));
    std::filesystem::create_directory_symlink("/usr/" + Release() + "/lib",
                                              Path(Release() + "/lib"));
    std::filesystem::create_directory_symlink("/usr/share", Path("share"));
    program_ = CopyIn("/usr/" + Release() + "/bin/postgres", Release() + "/bin/postgres");
    ASSERT_EQ(RunCommand({"cp", "-r", Program("cluster"), Path("data")}).status, 0);
    RunCommand({"chown", "-R", "65534", Path("data")});
    RunCommand({"chmod", "700", Path("data")});
    server_ = std::make_unique<Child>(
        AsNobody({program_, "-D", Path("data"), "-k", Path("data"), "-h", "", "-c",
                  "autovacuum=off", "-c", "fsync=off", "-c", "dynamic_shared_memory_type=mmap"}));
    server_->AwaitErr("ready to accept connections");
  }

  void TearDown() override {
    if (server_) {
      server_->Signal(SIGQUIT);
      server_->Finish();
    }
    KernelTest::TearDown();
  }

  Words Psql() const {
    return {
        "/usr/" + Release() + "/bin/psql", "-XAt", "-h", Path("data"), "-U", "owner", "postgres"};
  }

  // In the memory of a process of the server.
  uint16_t Semaphore(pid_t pid) const {
    const std::string notes = RunCommand({"readelf", "-n", program_}).out;
    const size_t at = notes.find("Semaphore: ", notes.find("Name: query__start")) + 11;
    const std::vector<Mapping> mappings = *ReadMappings(pid);
    const uint64_t base = std::ranges::find(mappings, program_, &Mapping::path)->start;
    uint16_t value = UINT16_MAX;
    const Result<Fd> memory = OpenRegularFile(fmt::format("/proc/{}/mem", pid));
    EXPECT_EQ(pread(memory->get(), &value, sizeof value,
                    static_cast<off_t>(base + std::stoull(notes.substr(at), nullptr, 16))),
              sizeof value);
    return value;
  }

  std::string program_;
  std::unique_ptr<Child> server_;
};

TEST_F(Postgres, ASlowQueryNamesTheBackendThatItWaitedFor) {
  SKIP_WITH_FALLBACK_BPF("--why");
  Child holder(Psql());
  holder.Write("create table t (n int); insert into t values (1); begin; update t set n = 2;\n");
  holder.AwaitOut("UPDATE 1\n");
  holder.Write("select pg_backend_pid();\n");
  const pid_t holding_backend = std::stoi(holder.AwaitOut("\n"));
  Child waiter(Psql());
  waiter.Write("set deadlock_timeout = '10min';\nselect pg_backend_pid();\n");
  waiter.AwaitOut("SET\n");
  const std::string waiting_backend = std::to_string(std::stoi(waiter.AwaitOut("\n")));

  // Only the backend that waits is traced.
  Tracer tracer(JsonClient(
      {"probe", "postgres:usdt:postgresql:query__start", "--why", "-p", waiting_backend}));
  waiter.Write("update t set n = 3;\n");
  const std::string stat = fmt::format("/proc/{}/stat", waiting_backend);
  ASSERT_TRUE(Eventually([&] {
    return RunCommand(Psql() + Words{"-c", "select count(*) from pg_locks where not granted"})
                   .out == "1\n" &&
           CountOf(ReadWhole(stat), ") S ") == 1;
  }));
  holder.Write("commit;\n");
  waiter.AwaitOut("UPDATE 1\n");

  // On a slow machine one of the backend's timers ends a longer wait first.
  Json why = LinesOfType(tracer.Stop().out, "sample").at(0).at("why");
  std::erase_if(why.at("waits").get_ref<Json::array_t&>(),
                [](const Json& wait) { return wait.at("waker").is_null(); });
  const Json wait = LongestWait(why, "poll");
  EXPECT_THAT(FunctionsOf(wait.at("stack")),
              testing::IsSupersetOf({"XactLockTableWait", "heap_update"}));
  EXPECT_EQ(wait.at("waker").at("pid"), holding_backend);
  EXPECT_THAT(FunctionsOf(wait.at("waker").at("stack")), Contains("CommitTransactionCommand"));
}

TEST_F(Postgres, EachBackendsWholeQueryIsSeenAndTheSemaphoreFallsAfterAKill) {
  Child early(Psql());
  early.Write("select pg_backend_pid();\n");
  const pid_t backend = std::stoi(early.AwaitOut("\n"));
  const Words probe{"probe",   "postgres:usdt:postgresql:query__start",
                    "-a",      "query=arg0:str",
                    "-p",      server_->pid_text(),
                    "--follow"};
  Tracer tracer(JsonClient(probe + Words{"-r"}));

  const std::string long_query = fmt::format("select length('{}')", std::string(20'000, 'x'));
  EXPECT_EQ(RunCommand(Psql() + Words{"-c", long_query}).out, "20000\n");
  early.Write("select pg_sleep(0.1), 'woke';\n");
  early.AwaitOut("woke\n");
  const Trace trace = tracer.Stop();
  ASSERT_EQ(trace.samples.size(), 2);
  EXPECT_TRUE(trace.samples[0].args.at("query") == '"' + long_query + '"');
  EXPECT_NE(trace.samples[0].pid, backend);
  EXPECT_EQ(trace.samples[1].args.at("query"), "\"select pg_sleep(0.1), 'woke';\"");
  EXPECT_EQ(trace.samples[1].pid, backend);
  EXPECT_GT(trace.samples[1].numbers.at("duration_ns"), 100e6);

  Tracer doomed(JsonClient(probe));
  Child late(Psql());
  late.Write("select pg_backend_pid();\n");
  const std::array processes{server_->pid(), backend, std::stoi(late.AwaitOut("\n"))};
  for (const pid_t pid : processes) EXPECT_EQ(Semaphore(pid), 1);
  EndDaemon(SIGKILL);
  if (RunsWithFast()) {
    StartDaemon();
    for (const pid_t pid : processes) RunClient({"clean", std::to_string(pid)});
  }
  for (const pid_t pid : processes) EXPECT_TRUE(Eventually([&] { return Semaphore(pid) == 0; }));
}

}  // namespace
}  // namespace pmud::test
