// Every option is obeyed or refused, by every command and in every format. The commands, their
// options and their formats are read from --help, which is made from the client's own table.
#include <algorithm>
#include <filesystem>
#include <regex>

#include "proto/pprof.pb.h"
#include "tests/harness/fixture.h"
#include "tests/kernel/option_cases.h"

namespace pmud::test {
namespace {

namespace fs = std::filesystem;

constexpr int kWrongUsage = 2;

bool Has(const Words& words, const std::string& word) {
  return std::ranges::count(words, word) > 0;
}

// The first group of each match.
Words Matches(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  Words found;
  for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
    found.push_back((*match)[1]);
  return found;
}

// From CLI11 2.5 on, long names have a column of their own, and descriptions wrap. This undoes
// that.
std::string Help(const Words& command) {
  std::string help = RunCommand(Words{ClientPath()} + command + Words{"--help"}).out;
  help = std::regex_replace(help, std::regex("\n {30}"), "  ");
  help = std::regex_replace(help, std::regex("\n {10}--"), "\n  --");
  return std::regex_replace(help, std::regex("(-\\w[-\\w]*,) +(?=--)"), "$1");
}

// By their last long name.
Words OptionsIn(const std::string& help) {
  Words names = Matches(help, R"(\n  (?:-[-\w]+,)*(--[-\w]+))");
  std::erase(names, "--help");
  return names;
}

// But for the default, text.
Words FormatsIn(const std::string& help) {
  const Words lists = Matches(help, R"(\n  --format F +text \(default\)(.*))");
  Words formats = lists.empty() ? Words() : Matches(lists.front(), R"((\w+))");
  std::erase(formats, "or");
  return formats;
}

bool TestExists(const std::string& name) {
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  for (int suite = 0; suite < tests.total_test_suite_count(); ++suite) {
    const testing::TestSuite& own = *tests.GetTestSuite(suite);
    for (int test = 0; test < own.total_test_count(); ++test) {
      if (own.GetTestInfo(test)->name() == name) return true;
    }
  }
  return false;
}

// Its default weight, and each of its strings in angle brackets.
std::string PprofAsText(const std::string& gzipped) {
  Child gunzip({"gzip", "-dc"});
  gunzip.Write(gzipped);
  pprof::Profile profile;
  EXPECT_TRUE(profile.ParseFromString(gunzip.Finish().out));
  std::string text = "default " + profile.strings(static_cast<int>(profile.default_value_type()));
  for (const std::string& one : profile.strings()) text += fmt::format("< {0} ><{0}>", one);
  return text;
}

const Words kCommands{"probe",    "record", "stat", "top",   "opencl",  "leaks",
                      "locks",    "replay", "diff", "list",  "explain", "events",
                      "sessions", "attach", "stop", "clean", "doctor"};

TEST(EveryOption, IsTriedOnEveryCommand) {
  const std::string help = Help({});
  // CLI11 has written this in capitals since 2.5.
  const size_t start = std::min(help.find("Subcommands:"), help.find("SUBCOMMANDS:"));
  EXPECT_EQ(Matches(help.substr(start, help.find("\n\n", start) - start), R"(\n  (\w+))"),
            kCommands);
  EXPECT_THAT(OptionsIn(help), ElementsAre("--version", "--socket"));
}

class EveryOptionOf : public KernelTest, public testing::WithParamInterface<std::string> {
 protected:
  struct Seen {
    int status = 0;
    std::string text;
  };

  void SetUp() override {
    KernelTest::SetUp();
    const Words detailed{Program("viewed") + ":work", "-r", "-a", "arg0", "-a", "word"};
    const Words command{"--", Program("viewed")};
    start_session_ = Words{"probe", "--detach"} + detailed + command;
    if (Is({"attach", "sessions"})) session_ = StartSession();
    if (!Is({"replay", "diff"})) return;
    RunClient(Words{"record", "-o", Path("before")} + detailed + command);
    RunClient(Words{"record", "-o", Path("after"), "--if", "arg0 == 4"} + detailed + command);
    RunClient({"opencl", "--record", Path("opencl"), "--", Program("on_mock_loader")});
  }

  static bool Is(const Words& commands) { return Has(commands, GetParam()); }

  // The costly commands share their views with probe and attach.
  static Words FormatsToTry(const OptionCase& own, const Words& others) {
    const std::string& name = own.option.front();
    const bool is_live = Is({"probe", "opencl"});
    const bool shares_views =
        Is({"stat", "top", "stop", "leaks", "locks"}) && own.commands.size() > 1;
    if (name == "--format" || Has(own.context, "--format") || shares_views ||
        (is_live && Has(kOptionsBeforeTheView, name)))
      return {""};
    Words formats = Words{""} + others;
    if (Has(kOptionsUnseenInTree, name)) std::erase(formats, "tree");
    return formats;
  }

  // Returns whether it had an effect. It fails the test unless it had, or was refused.
  bool Try(const OptionCase& own, const std::string& format) {
    const Words context = own.context + (format.empty() ? Words() : Words{"--format", format});
    const Seen with = Run(own, context + own.option);
    if (with.status == kWrongUsage && own.proof != Proof::kObjects) return false;

    SCOPED_TRACE(testing::PrintToString(Words{GetParam()} + context + own.option));
    const auto matches = [&](const Seen& seen) {
      return testing::Value(seen.text, testing::ContainsRegex(own.pattern));
    };
    constexpr size_t kShownBytes = 1500;
    EXPECT_TRUE(with.status == 0 || own.proof == Proof::kObjects) << with.text;
    EXPECT_EQ(matches(with), own.proof != Proof::kHides) << with.text.substr(0, kShownBytes);
    if (own.proof == Proof::kShowsAlone) return true;

    const auto key = std::tuple(context, own.operand, own.target, own.option[0] == "--output");
    if (!without_.contains(key)) without_[key] = Run(own, context);
    const Seen& without = without_[key];
    EXPECT_EQ(matches(without), own.proof == Proof::kHides) << without.text.substr(0, kShownBytes);
    return true;
  }

 private:
  std::string StartSession() const {
    const std::string id = RunClient(start_session_).out;
    EXPECT_TRUE(Eventually([&] { return CountOf(RunClient({"sessions"}).out, "detached") == 0; }));
    return id.substr(0, id.find('\n'));
  }

  // It keeps calling, and its file is where only its pid can show.
  std::string ResidentPid(const std::string& program) {
    std::unique_ptr<Puppet>& resident = residents_[program];
    if (!resident) {
      const std::string path =
          program == "viewed" ? CopyIn(Program(program), "resident") : Program(program);
      resident = std::make_unique<Puppet>(Words{path, "loop"});
    }
    return resident->pid_text();
  }

  std::string LeaksRecording() const {
    if (!fs::exists(Path("leaks")))
      RunClient({"leaks", "--record", Path("leaks"), "--", Program("leaky")});
    return Path("leaks");
  }

  std::string Expand(const std::string& word) {
    if (!word.starts_with('@')) return word;
    if (word == "@resident") return ResidentPid("viewed");
    if (word == "@resident_cl") return ResidentPid("on_mock_loader");
    if (word == "@on_loader") return Program("on_mock_loader");
    if (word == "@loader") return Program("mock_loader/libOpenCL.so.1");
    if (word == "@leaks_recording") return LeaksRecording();
    if (word == "@file") return Path("file");
    if (word == "@opencl_recording") return Path("opencl");
    return Program(word.substr(1));
  }

  Words Operands(const OptionCase& own) {
    if (!own.operand.empty()) return {own.operand};
    if (Is({"replay"})) return {Path("before")};
    if (Is({"diff"})) return {Path("before"), Path("after")};
    if (Is({"attach"})) return {session_};
    if (Is({"stop"})) return {StartSession()};
    if (Is({"leaks", "locks"})) return {};
    return Is({"opencl", "events", "sessions", "doctor"}) ? Words() : Words{"@viewed:work"};
  }

  static Words Target(const OptionCase& own) {
    if (!own.target.empty()) return own.target;
    if (Is({"opencl"})) return {"--", "@on_loader"};
    if (Is({"leaks"})) return {"--", "@leaky"};
    if (Is({"locks"})) return {"--", "@contended", "two"};
    return Is({"probe", "record", "stat", "top"}) ? Words{"--", "@viewed"} : Words();
  }

  // All that the user gets: stdout, stderr, what record has saved, and "<saved>" for @file.
  Seen Run(const OptionCase& own, const Words& options) {
    const std::string recording = Path(fmt::format("recording{}", runs_++));
    const bool needs_output = Is({"record"}) && own.option.front() != "--output";
    Words words = Words{GetParam()} + Operands(own) + options +
                  (needs_output ? Words{"-o", recording} : Words()) + Target(own);
    for (std::string& word : words) word = Expand(word);
    const Outcome outcome = RunClient(words);

    const bool is_gzipped = outcome.out.starts_with("\x1f\x8b");
    Seen seen{outcome.status, (is_gzipped ? PprofAsText(outcome.out) : outcome.out) + outcome.err};
    if (needs_output) seen.text += RunClient({"replay", recording}).out;
    if (fs::exists(Path("file")) && !fs::is_empty(Path("file"))) seen.text += "<saved>";
    fs::remove_all(Path("file"));
    return seen;
  }

  Words start_session_;
  std::string session_;
  int runs_ = 0;
  std::map<std::string, std::unique_ptr<Puppet>> residents_;
  std::map<std::tuple<Words, std::string, Words, bool>, Seen> without_;
};
INSTANTIATE_TEST_SUITE_P(, EveryOptionOf, testing::ValuesIn(kCommands),
                         [](const auto& command) { return command.param; });

TEST_P(EveryOptionOf, IsObeyedOrRefusedInEachFormat) {
  const std::string help = Help({GetParam()});
  ASSERT_THAT(OptionsIn(help), Contains("--socket"));
  for (const std::string& option : OptionsIn(help)) {
    bool has_effect = false;
    for (const OptionCase& own : AllOptionCases()) {
      if (own.option.front() != option || !Is(own.commands)) continue;
      if (own.proof == Proof::kOtherTest) {
        has_effect = TestExists(own.pattern);
        continue;
      }
      for (const std::string& format : FormatsToTry(own, FormatsIn(help)))
        has_effect = Try(own, format) || has_effect;
    }
    EXPECT_TRUE(has_effect) << "option_cases.h shows no effect of " << GetParam() << ' ' << option;
  }
}

using UnusedOptions = KernelTest;

// What the table does not try: options that are of no use beside others, or on the trace at hand.
TEST_F(UnusedOptions, AreRefusedWithTheFix) {
  const std::string spec = Program("viewed") + ":work";
  const std::string marker = Program("viewed") + ":usdt:viewed:round__start";
  const std::string bare = Path("bare");
  RunClient(
      {"record", spec, "-a", "word", "--max-stack", "0", "-o", bare, "--", Program("viewed")});
  for (const auto& [arguments, message] : std::initializer_list<std::pair<Words, std::string>>{
           {{"stat", spec, "--cgroup", ""}, "--cgroup has an empty value"},
           {{"probe", marker, "--until", ""}, "--until has an empty value"},
           {{"probe", marker, "--until", "halfway", "--uretprobe"}, "is for functions"},
           {{"probe", spec, "--slower-than", "0"}, "Add -r"},
           {{"stat", spec, "-a", "n", "-a", "word", "--by", "n"}, "-a word would have no effect"},
           {{"stat", spec, "--format", "folded", "--sum", "arg0", "--weight", "calls"}, "Keep one"},
           {{"opencl", "--stack", "--max-stack", "0"}, "contradict"},
           {{"replay", bare, "--realtime", "--format", "folded"}, "--realtime paces single hits"},
           {{"replay", bare, "--info", "--no-inline"}, "describes whole files"},
           {{"replay", bare, "--by", "wrod"}, R"(Did you mean "word"?)"},
           {{"replay", bare, "--sum", "size"}, "Record it with -a"},
           {{"replay", bare, "--sum", "word"}, "needs a number"},
           {{"replay", bare, "--slowest", "3"}, "Record it with -r"},
           {{"replay", bare, "--by", "caller"}, "too few frames"},
           {{"replay", bare, "--max-stack", "3"}, "has no stacks"}}) {
    const Outcome outcome = RunClient(arguments);
    EXPECT_EQ(outcome.status, kWrongUsage) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(UnusedOptions, ThatAskForLessOrFeedAnotherAreTaken) {
  for (const Words& options :
       {Words{"--max-stack", "0", "--no-inline", "-e", "none"},
        Words{"-a", "size=arg0:u64", "--if", "size > 0"},
        Words{"-a", "size=arg0:u64", "-a", "start=arg1:bytes[size]", "--by", "start"},
        Words{"--format", "folded", "--by", "stack", "-e", "page-faults", "--weight",
              "page-faults"}}) {
    const Outcome outcome = RunClient(Words{"stat", Program("viewed") + ":work"} + options +
                                      Words{"--", Program("viewed")});
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr("6 hits"));
  }
}

}  // namespace
}  // namespace pmud::test
