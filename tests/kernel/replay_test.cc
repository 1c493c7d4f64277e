// A recording answers new questions: alone, merged with others, or beside another.
#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include "common/clock.h"
#include "tests/harness/fixture.h"
#include "trace/container.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;

class Replays : public KernelTest {
 protected:
  std::string Record(const std::string& name, const std::string& spec, const Words& options,
                     const Words& command) const {
    const Outcome outcome =
        RunClient(Words{"record", spec, "-o", Path(name)} + options + Words{"--"} + command);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Path(name);
  }
  std::string RecordChain(const std::string& name, const std::string& calls,
                          const Words& options = {}) const {
    return Record(name, Program("chain") + ":c", options, {Program("chain"), calls});
  }
  std::string RecordNaps() const {
    return Record("naps", Program("calls") + ":naps", {"-r", "-a", "why=arg1:str"},
                  {Program("calls"), "nap", "3"});
  }

  static Words ValuesOf(const Trace& trace, const std::string& name) {
    Words values;
    for (const JsonRecord& sample : trace.samples) values.push_back(sample.args.at(name));
    return values;
  }

  std::vector<Json> Objects(const Words& arguments) const {
    return JsonLines(RunCommand(JsonClient(arguments)).out);
  }
};

TEST_F(Replays, AFilterKeepsWhatItKeepsInTheKernel) {
  const std::string spec = Program("values") + ":Number";
  const Words captures{"-r", "--max-stack", "0",  "-e",   "none", "-a",   "n",
                       "-a", "u",           "-a", "word", "-a",   "*real"};
  const std::string trace = Record("trace", spec, captures, {Program("values")});
  for (const char* filter :
       {"n > -2 && n != 0 && !(n >= 3)", "u > n || u == 4", "u == -1 || u / 2 > 1K",
        "*real <= -2 || * real == 0 || 1.5 < *real", "!(12 / n < 4) || n == -5",
        "n % 3 == -1 || -n >> 1 == 1 || ~n << 2 == -16", "(n * 3 ^ 5 | 1) & 6 == 2",
        "duration < 100s && ended == \"return\" && n & 1", "ended != \"pending\" && word[1] == 97",
        R"(word == "a*b" && comm == "values" && pid == tid)",
        R"(word ~ "*an?" || word ~ "a\**" || "dat" == word)", R"(word != null && word !~ "*e*")"}) {
    const Trace live =
        RunJson(Words{"probe", spec, "--if", filter} + captures + Words{"--", Program("values")});
    const Trace replayed = RunJson({"replay", trace, "--if", filter});
    EXPECT_EQ(ValuesOf(replayed, "n"), ValuesOf(live, "n")) << filter;
    EXPECT_EQ(replayed.summary.at("hits"), live.summary.at("hits"));
    EXPECT_TRUE(!live.samples.empty() && live.samples.size() < 10) << filter;
  }
  const Outcome typo = RunClient({"replay", trace, "--if", "n > 0 && wrod == \"a\""});
  EXPECT_EQ(typo.status, 2);
  EXPECT_THAT(typo.err,
              HasSubstr("Did you mean \"word\"?\n  n > 0 && wrod == \"a\"\n           ^"));
}

TEST_F(Replays, AFilterReachesMembersAndEnumerators) {
  const std::string trace =
      Record("trace", Program("values") + ":Handle",
             {"--args", "-a", "req->peer.port", "-a", "req->sizes", "-a", "req.share"},
             {Program("values")});
  const std::string filter =
      "req.peer.port == 8080 && req->sizes[2] == -6 && req->share == 0.1 && colour == ";
  EXPECT_EQ(RunJson({"replay", trace, "--if", filter + "kRed"}).samples.size(), 1);
  EXPECT_EQ(RunJson({"replay", trace, "--if", filter + "\"kGreen\""}).samples.size(), 0);
}

TEST_F(Replays, SelectByDurationTimeAndProcess) {
  const std::string trace = RecordNaps();
  const Trace all = RunJson({"replay", trace});
  const auto kept = [&](const Words& options) {
    return ValuesOf(RunJson(Words{"replay", trace} + options), "why");
  };
  const auto duration_of = [&](int i) {
    return fmt::format("{:.0f}ns", all.samples.at(i).numbers.at("duration_ns"));
  };
  EXPECT_THAT(kept({"--slower-than", duration_of(3)}), ElementsAre("\"slowest\""));

  const uint64_t start_ns = Objects({"replay", trace, "--info"}).at(0).at("start_time_ns");
  const auto at = [&](int i) { return fmt::format("@{}ns", all.samples.at(i).time_ns); };
  EXPECT_THAT(kept({"--from", at(2), "--to", at(4)}), ElementsAre("\"quick\"", "\"slow\""));
  EXPECT_THAT(
      kept({"--from", fmt::format("{}ns", all.samples.at(3).time_ns - start_ns), "-d", "1ms"}),
      ElementsAre("\"slow\""));
  EXPECT_THAT(RunClient({"replay", trace, "--from", "1h"}).err,
              HasSubstr("no sample is in the time range"));

  EXPECT_EQ(kept({"-p", std::to_string(all.samples[0].pid)}).size(), 5);
  EXPECT_THAT(RunJson({"replay", trace, "-p", "1"}).err, HasSubstr("no sample is of process 1"));
  EXPECT_EQ(RunClient({"replay", RecordChain("hits", "1"), "--slower-than", "1ms"}).status, 2);
}

TEST_F(Replays, InRealTimeAreNeverAheadOfTheRecording) {
  const std::string trace = RecordNaps();
  const uint64_t start_ns = NowNs();
  Child replay(Client({"replay", trace, "--realtime"}));
  replay.AwaitOut("\"slow\"");
  EXPECT_GT(NowNs() - start_ns, 399 * kNsPerMs);
  EXPECT_EQ(replay.Finish().out, RunClient({"replay", trace}).out);
  EXPECT_GT(NowNs() - start_ns, 999 * kNsPerMs);
}

TEST_F(Replays, SortByASumOfFloats) {
  const std::string trace = Record("trace", Program("values") + ":Number",
                                   {"-a", "n", "-a", "x=*real"}, {Program("values")});
  Words order;
  for (const JsonRecord& row : RunJson({"replay", trace, "--by", "n", "--sum", "x"}).rows)
    order.push_back(row.args.at("n"));
  EXPECT_THAT(order, ElementsAre("4", "3", "2", "1", "0", "-1", "-2", "-3", "-4", "-5"));
}

TEST_F(Replays, InfoSaysWhereAndHowItWasMade) {
  const uint64_t before_ns = NowNs(CLOCK_REALTIME);
  const std::string trace =
      RecordChain("trace", "12", {"-e", "page-faults", "--sample", "1/4", "--max-stack", "0"});
  const std::vector<Json> objects = Objects({"replay", trace, "--info"});
  const Json& info = objects.at(0);
  utsname system{};
  uname(&system);
  EXPECT_EQ(info.at("host"), system.nodename);
  EXPECT_EQ(info.at("kernel"), system.release);
  const std::string cpu = info.value("cpu", "?");  // on arm64, it ends with the part's number
  EXPECT_THAT(ReadWhole("/proc/cpuinfo"),
              HasSubstr(": " + cpu.substr(kIsArm64 ? cpu.rfind(' ') + 1 : 0) + "\n"));
  EXPECT_EQ(info.at("command"), Json({Program("chain"), "12"}));
  EXPECT_EQ(info.at("events"), Json({"page-faults"}));
  EXPECT_GT(info.at("start_wall_ns"), before_ns);
  EXPECT_LT(info.at("start_wall_ns"), NowNs(CLOCK_REALTIME));
  const std::string build_id = info.at("modules").at(0).at("build_id");
  EXPECT_THAT(RunCommand({"readelf", "-n", Program("chain")}).out,
              HasSubstr("Build ID: " + build_id + "\n"));
  EXPECT_EQ(objects.at(1).at("skipped"), 9);
  EXPECT_THAT(
      RunClient({"replay", trace, "--info"}).out,
      ContainsRegex("--sample 1/4.*UTC.*" + build_id + ".*12 hits, 3 samples, 0 lost, 9 skipped"));
  EXPECT_EQ(Objects({"replay", SourceFile("tests/recordings/v1.0.pmud"), "--info"})
                .at(0)
                .at("format_version"),
            "1.0");
}

// As if another host had made it, so much later.
void MoveToAnotherHost(const std::string& path, int64_t later_ns) {
  const std::string bytes = ReadWhole(path);
  const size_t size = *PacketSize(bytes.substr(kPreambleBytes));
  pb::Batch batch;
  ASSERT_TRUE(PacketReader().Read(bytes.substr(kPreambleBytes, size), batch).ok());
  pb::Header& header = *batch.mutable_header();
  header.set_start_wall_ns(header.start_wall_ns() + later_ns);
  header.mutable_origin()->set_host("other");
  header.mutable_origin()->set_boot_id("another boot");
  std::string packet;
  ASSERT_TRUE(PacketWriter().Write(batch, packet).ok());
  WriteWhole(path, MakePreamble() + packet + bytes.substr(kPreambleBytes + size));
}

TEST_F(Replays, OfSeveralHostsMergeInTheOrderOfTheWallClock) {
  const std::string here = RecordNaps();
  const std::string there = CopyIn(here, "there");
  MoveToAnotherHost(there, 200 * kNsPerMs);
  Words order;
  const std::vector<Json> objects = Objects({"replay", there, here, "--if", "why ~ \"slow*\""});
  for (size_t i = 0; i + 1 < objects.size(); ++i)
    order.push_back(objects[i]["args"].value("why", "") +
                    (objects[i].at("host") == "other" ? " there" : " here"));
  EXPECT_THAT(order, ElementsAre("slow here", "slow there", "slowest here", "slowest there"));
  EXPECT_EQ(objects[1].value("time_ns", 0L) - objects[0].value("time_ns", 0L), 200 * kNsPerMs);

  const Trace by_pid = RunJson({"replay", here, there, "--by", "pid"});
  EXPECT_EQ(by_pid.rows.size(), 2) << "one pid on two hosts is two processes";
  EXPECT_THAT(RunClient({"replay", here, there, "--format", "folded", "--by", "host"}).out,
              ContainsRegex("other;_start;.*naps 5\n"));
  EXPECT_THAT(RunClient({"replay", here, here}).err, HasSubstr("counts twice"));
}

TEST_F(Replays, MergeWhateverTheirSettings) {
  const std::string elsewhere = CopyIn(Program("chain"), "chain");
  const Words files{
      RecordChain("a", "40000", {"-e", "page-faults"}),
      Record("b", elsewhere + ":c", {"-e", "task-clock,page-faults"}, {elsewhere, "30000"}),
      RecordChain("c", "5", {"-r", "--max-stack", "0"})};
  const Trace two = RunJson({"replay", files[0], files[1], "--by", "stack"});
  ASSERT_EQ(two.rows.size(), 2) << "their frames are in two files";
  const Trace all = RunJson(Words{"replay", "--by", "function"} + files);
  ASSERT_EQ(all.rows.size(), 1);
  EXPECT_EQ(all.rows[0].count, 70'005);
  EXPECT_FALSE(all.rows[0].counters.at("task-clock")) << "only one has it";
  EXPECT_THAT(all.err, HasSubstr("made without -r"));
  EXPECT_THAT(RunClient(Words{"replay", "--format", "folded"} + files).out,
              ContainsRegex("^_start;[^\n]*;a;b;c 70000\nc 5\n$"));

  WriteWhole(files[0], ReadWhole(files[0]).substr(0, 20));
  const Trace damaged = RunJson(Words{"replay", "--by", "function"} + files);
  EXPECT_EQ(damaged.status, 3);
  EXPECT_EQ(damaged.summary.at("samples"), 30'005);
}

TEST_F(Replays, ShowProgressOnATerminalOnly) {
  const std::string trace = RecordChain("trace", "1");
  // The pause makes it long work.
  const std::string command =
      fmt::format("(head -c -30 {0}; sleep 2; tail -c 30 {0}) | {1} replay - --format folded",
                  trace, ClientPath());
  EXPECT_THAT(RunCommand({"TERM=xterm", "script", "-qec", command, "/dev/null"}).out,
              ContainsRegex("standard input [0-9.]+(Ki)?B"));
  EXPECT_THAT(RunCommand({"TERM=xterm", "sh", "-c", command}).err,
              Not(HasSubstr("standard input")));
}

TEST_F(Replays, ATimelinePutsCallsThatDoNotNestBesideTheirThread) {
  const std::string trace = Record("trace", Program("calls_go") + ":main.nap",
                                   {"-r", "--max-stack", "0"}, {Program("calls_go"), "nap"});
  std::map<std::string, size_t> phases;
  std::map<int, std::vector<std::pair<double, double>>> slices;
  const Json timeline = Json::parse(RunClient({"replay", trace, "--format", "perfetto"}).out);
  for (const Json& event : timeline.at("traceEvents")) {
    ++phases[event.at("ph")];
    if (event["ph"] == "X")
      slices[event.at("tid")].emplace_back(event.at("ts"),
                                           event.value("ts", 0.0) + event.value("dur", 0.0));
  }
  EXPECT_EQ(phases["X"] + phases["b"] + phases["B"] + phases["i"],
            RunJson({"replay", trace}).samples.size());
  EXPECT_GT(phases["b"], 0);
  for (const auto& [tid, own] : slices) {
    for (const auto& a : own) {
      for (const auto& b : own)
        ASSERT_FALSE(a.first < b.first && b.first < a.second && a.second < b.second);
    }
  }
}

using Diffs = Replays;

TEST_F(Diffs, GiveTheChangeOfEachFunctionAndStackAcrossBuilds) {
  const Words options{"-r", "-e", "page-faults"};
  const std::string before =
      Record("before", Program("chain") + ":[bc]", options, {Program("chain"), "10"});
  const std::string after =
      Record("after", Program("chain_O0") + ":[ac]", options, {Program("chain_O0"), "25"});
  std::map<std::string, Json> rows;
  for (const Json& row : Objects({"diff", before, after})) rows[row.value("function", "")] = row;
  EXPECT_EQ(rows.at("a").at("before").at("count"), 0);
  EXPECT_TRUE(rows.at("a").at("before").at("duration_ns").at("p50").is_null());
  EXPECT_EQ(rows.at("b").at("change").at("count"), -10);
  EXPECT_EQ(rows.at("c").at("change").at("count"), 15);
  const JsonRecord later =
      RunJson({"replay", after, "--by", "function", "--if", "function == \"c\""}).rows.at(0);
  for (const char* key : {"total", "p50", "p99", "max"})
    EXPECT_EQ(rows.at("c").at("after").at("duration_ns").at(key),
              later.numbers.at(std::string("duration_ns.") + key));
  EXPECT_EQ(rows.at("c").at("after").at("counters").at("page-faults"),
            *later.counters.at("page-faults"));
  EXPECT_EQ(rows.at("").at("after").at("hits"), 50);

  const Json stack = Objects({"diff", before, after, "--by", "stack"}).at(1);
  EXPECT_EQ(stack.at("stack").at(1).at("function"), "b");
  EXPECT_EQ(stack.at("change").at("count"), 15);
  EXPECT_THAT(RunClient({"diff", before, after, "--format", "folded"}).out,
              HasSubstr(";main;a;b;c 10 25\n"));
  const Outcome text = RunClient({"diff", before, after});
  EXPECT_THAT(text.out, ContainsRegex(":c +calls +10 +25 +\\+15 +\\+150.0%\n.* p99 .*from b\n"));
  EXPECT_THAT(text.err, HasSubstr("only one of the two probed"));
}

TEST_F(Diffs, SayWhatCannotBeCompared) {
  const Outcome outcome =
      RunClient({"diff", RecordChain("a", "8", {"-e", "page-faults", "--sample", "1/2"}),
                 RecordChain("b", "8", {"-r", "-e", "page-faults"})});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("left out page-faults, time.*differ in --sample"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("page-faults")));
}

}  // namespace
}  // namespace pmud::test
