// A recording survives what happens to its writer and to its bytes.
#include <csignal>
#include <filesystem>

#include "common/bytes.h"
#include "tests/harness/fixture.h"
#include "trace/container.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;

class Recordings : public KernelTest {
 protected:
  std::string Record(const std::string& calls, const Words& options = {}) const {
    const Outcome outcome =
        RunClient(Words{"record", Program("chain") + ":c", "-o", Path("trace")} + options +
                  Words{"--", Program("chain"), calls});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Path("trace");
  }
};

TEST_F(Recordings, ReplayPrintsWhatLiveWouldHave) {
  // Two sessions on the same hits differ only in when they read the clock, and in the counters.
  const auto without_times = [](const std::string& text) {
    Child sed({"sed", "-E", R"(s/ *[0-9]+\.[0-9]{6}|"time_ns":[0-9]+|"copied_stacks":[0-9]+//)"});
    sed.Write(text);
    return sed.Finish().out;
  };
  for (const char* format : {"text", "json", "perf", "folded", "stat"}) {
    Puppet puppet({"taskset", "-c", "0", Program("puppet")});
    const Words common{"puppet:[fg]", "-p", puppet.pid_text(), "-e", "none"};
    Tracer live(Client(Words{"probe", "--format", format} + common));
    Tracer recorder(Client(Words{"record", "-o", Path(format)} + common));
    puppet.Do("f 3");
    puppet.Do("g 2");
    puppet.Finish();
    recorder.Finish();
    const Outcome replayed = RunClient({"replay", Path(format), "--format", format});
    EXPECT_EQ(replayed.status, 0);
    EXPECT_THAT(replayed.out + replayed.err,
                HasSubstr(format[0] == 'j' ? R"("hits":5)" : "5 hits"));
    EXPECT_EQ(without_times(live.Finish().out), without_times(replayed.out)) << format;
  }
}

TEST_F(Recordings, ReplayNeedsNoRootNoDaemonAndNoBinaries) {
  const std::string program = CopyIn(Program("inlined"), "program");
  RunClient({"record", program + ":leaf", "-o", Path("trace"), "--", program});
  std::filesystem::remove(program);
  EndDaemon(SIGTERM);
  const Trace trace = ParseTrace(RunCommand(
      AsNobody({CopyIn(ClientPath(), "pmuclient"), "replay", Path("trace"), "--format", "json"})));
  EXPECT_THAT(trace.samples.at(0).FunctionsUpTo("main"),
              ElementsAre("leaf", "inner", "middle", "outer", "main"));
  EXPECT_EQ(trace.samples[0].counters.size(), 2);
}

TEST_F(Recordings, OfEveryFormatVersionStillOpen) {
  for (const std::string name : {"v1.0", "v1.1", "v1.2", "v1.2-opencl", "v1.2-pending", "v1.3",
                                 "v1.4", "v1.5", "v1.5-leaks", "v1.5-locks", "v1.6"}) {
    const Outcome trace =
        RunClient({"replay", "--format", "json", SourceFile("tests/recordings/" + name + ".pmud")});
    EXPECT_EQ(trace.status, 0);
    EXPECT_EQ(trace.out, ReadWhole(SourceFile("tests/recordings/" + name + ".json")));
  }
  // Only a profile shows the tail callers.
  EXPECT_THAT(
      RunClient({"replay", "--format", "folded", SourceFile("tests/recordings/v1.3.pmud")}).out,
      HasSubstr(";serve;outer;nap 1\n"));
}

TEST_F(Recordings, PassThroughAPipe) {
  const Trace trace = ParseTrace(RunCommand(
      {"PMUD_SOCKET=" + socket_path(), "sh", "-c",
       "$0 record $1:c -o - -- $1 3 | $0 replay - --format json", ClientPath(), Program("chain")}));
  EXPECT_EQ(trace.samples.size(), 3);
}

TEST_F(Recordings, AnEarlierOneIsKeptAndAMistakeLosesNothing) {
  Record("1");
  Record("2");
  EXPECT_EQ(RunClient({"record", Program("chain") + ":nothing", "-o", Path("trace")}).status, 1);
  EXPECT_EQ(RunClient({"replay", Path("trace"), "-o", Path("trace")}).status, 1);
  EXPECT_EQ(RunJson({"replay", Path("trace.old")}).samples.size(), 1);
  EXPECT_EQ(RunJson({"replay", Path("trace")}).samples.size(), 2);

  WriteWhole(Path("trace.old"), "notes");
  const Outcome refused =
      RunClient({"record", "libc:exit", "-o", Path("trace"), "--", Program("chain")});
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.out, "") << "the command must not run";
  EXPECT_EQ(ReadWhole(Path("trace.old")), "notes");
}

TEST_F(Recordings, ACutOneGivesItsIntactPartAndStatusThree) {
  const std::string whole = ReadWhole(Record("20000", {"--max-stack", "0"}));
  WriteWhole(Path("cut"), whole.substr(0, whole.size() - 100));
  const Trace trace = RunJson({"replay", Path("cut")});
  EXPECT_EQ(trace.status, 3);
  EXPECT_THAT(trace.err, ContainsRegex("damaged at byte [0-9]+"));
  EXPECT_GE(trace.samples.size(), 20000 - 8192);
  EXPECT_FALSE(trace.summary.contains("lost")) << "it is unknown, not 0";
}

TEST_F(Recordings, AFullDiskIsAnError) {
  const Outcome outcome =
      RunClient({"record", "libc:exit", "-o", "/dev/full", "--", Program("chain")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("No space left"));
}

TEST_F(Recordings, ReplayTakesViewOptions) {
  const std::string trace = Record("10");
  EXPECT_THAT(RunClient({"replay", trace, "--format", "folded"}).out,
              ContainsRegex("^_start;.*;main;a;b;c 10\n$"));
  EXPECT_EQ(RunClient({"replay", trace, "--format", "folded", "--max-stack", "2"}).out,
            "[cut];b;c 10\n");
  EXPECT_THAT(RunClient({"replay", trace, "--by", "caller"}).out,
              ContainsRegex(" 10 +100.0% .*:c +b\n"));
  EXPECT_EQ(RunJson({"replay", trace, "-n", "3"}).summary.at("skipped"), 7);
}

TEST_F(Recordings, OneThatIsChangedInTheMiddleGoesOnAfterIt) {
  std::string bytes = ReadWhole(Record("100000", {"-e", "none"}));
  const size_t changed = bytes.size() / 2;
  bytes[changed] ^= 1;
  WriteWhole(Path("changed"), bytes);
  const Trace trace = RunJson({"replay", Path("changed"), "--by", "stack"});
  EXPECT_EQ(trace.status, 3);
  EXPECT_THAT(trace.err,
              HasSubstr(fmt::format("damaged at byte {}: ", bytes.rfind(kPacketMarker, changed))));
  EXPECT_THAT(trace.err,
              HasSubstr(fmt::format("goes on at byte {}.", bytes.find(kPacketMarker, changed))));
  ASSERT_EQ(trace.rows.size(), 1);
  EXPECT_THAT(trace.rows[0].FunctionsUpTo("main"), ElementsAre("c", "b", "a", "main"));
  EXPECT_GT(trace.rows[0].count, 60'000);
  EXPECT_EQ(trace.summary.at("hits"), 100'000);
  EXPECT_EQ(trace.summary.at("damaged"), 100'000 - trace.rows[0].count);
}

TEST_F(Recordings, KeepWhatCameBeforeTheClientOrTheDaemonWasKilled) {
  for (const bool kills_daemon : {false, true}) {
    Puppet puppet;
    Tracer recorder(Client({"record", "puppet:f", "-p", puppet.pid_text(), "-o", Path("trace")}));
    Tracer live(Client(ProbeF(puppet, {"--format", "perfetto"})));
    puppet.Do("f 100");
    ASSERT_TRUE(Eventually([&] {
      return RunJson({"replay", Path("trace")}).samples.size() == 100;
    }));
    if (kills_daemon) EndDaemon(SIGKILL);
    if (!kills_daemon) recorder.Signal(SIGKILL);
    EXPECT_EQ(recorder.Finish().status, kills_daemon ? 1 : 128 + SIGKILL);
    const Trace trace = RunJson({"replay", Path("trace")});
    EXPECT_EQ(trace.status, 3);
    EXPECT_EQ(trace.CompleteStacks(), 100);
    if (kills_daemon) {
      EXPECT_THAT(live.Finish().out, HasSubstr("an unknown number of hits"))
          << "it closes its JSON";
    }
  }
}

TEST_F(Recordings, KeepWhatFitOnAFullDisk) {
  const Words record = Client({"record", Program("chain") + ":c", "-o", Path("disk/trace"), "-a",
                               "noise=arg0*arg0*2654435761:u32", "--", Program("chain"), "60000"});
  for (const char* limit : {"mount -t tmpfs -o size=96k full $0/disk", "ulimit -f 192"}) {
    const Outcome outcome = RunCommand(
        Words{"unshare", "--mount", "sh", "-c",
              fmt::format(
                  "mkdir -p $0/disk; ({}; env \"$@\"; s=$?; cp $0/disk/trace $0/copy; exit $s)",
                  limit),
              Path("")} +
        record);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, ContainsRegex("(No space left|too large).*can be replayed"));
    EXPECT_THAT(outcome.out, HasSubstr("sum ")) << "the command runs on";
    const Trace trace = RunJson({"replay", Path("copy"), "--by", "stack"});
    EXPECT_EQ(trace.status, 3);
    EXPECT_GT(trace.summary.at("samples"), 5000);
  }
}

TEST_F(Recordings, AreNotOverwrittenByOtherOutput) {
  const std::string bytes = ReadWhole(Record("1"));
  const Outcome outcome = RunClient({"probe", "libc:exit", "-o", Path("trace"), "--", "true"});
  EXPECT_THAT(outcome.err, HasSubstr("would overwrite a recording"));
  EXPECT_EQ(ReadWhole(Path("trace")), bytes);
}

TEST_F(Recordings, OfANewerMajorVersionAreRefusedByName) {
  std::string bytes = ReadWhole(SourceFile("tests/recordings/v1.0.pmud"));
  bytes[kRecordingMagic.size()] = 2;
  WriteWhole(Path("newer"), bytes);
  const Outcome outcome = RunClient({"replay", Path("newer")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("format version 2.0, and this pmuclient reads version 1"));
}

std::string PacketOf(std::string_view content, uint32_t claimed_bytes) {
  std::string stored(ZSTD_compressBound(content.size()), ' ');
  stored.resize(ZSTD_compress(stored.data(), stored.size(), content.data(), content.size(), 1));
  std::string packet = std::string(kPacketMarker) + std::string(8, ' ');
  AppendBytes(packet, static_cast<uint32_t>(stored.size()));
  AppendBytes(packet, claimed_bytes);
  Renumber(packet += stored, 0);
  return packet;
}

TEST_F(Recordings, BombsAreRefusedUnderAMemoryCap) {
  constexpr uint32_t kBytes = 60 << 20;
  // Each is a field of a Batch that is filled with the smallest elements of one of its lists.
  const auto filled = [](char field, std::string_view element) {
    std::string content{field, '\x80', '\x80', '\x80', kBytes >> 21};
    while (content.size() < 5 + kBytes) content += element;
    return PacketOf(content, content.size());
  };
  std::string huge = PacketOf("", 0);
  huge.replace(12, 4, "\xff\xff\xff\xff");
  std::string overlapping;
  while (overlapping.size() < 70 << 20)
    overlapping += huge.substr(0, 12) + std::string("\0\0\0\4\0\0\0\0", 8);

  for (const auto& [packets, cause] : std::initializer_list<std::pair<std::string, const char*>>{
           {huge, "claims more than the limit"},
           {PacketOf(std::string(200 << 20, '\0'), 100), "malformed"},
           {PacketOf("", UINT32_MAX), "claims more than the limit"},
           {filled('\x0a', {"\x0a\0", 2}), "would take more than the limit"},
           {filled('\x1a', {"\x32\0", 2}), "would take more than the limit"},
           {filled('\x22', {"\x08\0", 2}), "would take more than the limit"},
           {overlapping, "checksum is wrong"}}) {
    WriteWhole(Path("bomb"), MakePreamble() + packets);
#ifdef __SANITIZE_ADDRESS__  // which reserves terabytes
    const Words cap;
#else
    const Words cap{"prlimit", "--as=300000000"};
#endif
    const Outcome outcome = RunCommand(cap + Words{ClientPath(), "replay", Path("bomb")});
    EXPECT_EQ(outcome.status, 3) << outcome.err;
    EXPECT_THAT(outcome.err, ContainsRegex(fmt::format("at byte 12: .*{}", cause)));
  }
}

}  // namespace
}  // namespace pmud::test
