// The same hits look the same whether they are watched live, attached to later, or replayed.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

// Each of the options is valid beside the others.
struct Choice {
  Words capture;    // what a hit holds
  Words selection;  // which hits there are
  Words view;
};

class Chooser {
 public:
  explicit Chooser(uint32_t seed) : random_(seed) {}

  Choice Choose() {
    Choice choice;
    const bool returns = Flip();
    if (returns) choice.capture = {"-r"};
    const std::string format = OneOf({"json", "json", "json", "folded"});
    choice.view = {"--format", format};

    const bool is_totals = format == "folded" || random_() % 5 > 0;
    bool shows_stacks = format == "folded" || !is_totals;
    bool uses_word = !is_totals;
    if (is_totals) {
      std::string keys = "function";
      for (const std::string key : {"stack", "caller", "pid", "comm", "host", "word"}) {
        if (random_() % 5 > 1) continue;
        keys += ',' + key;
        shows_stacks = shows_stacks || key == "stack" || key == "caller";
        uses_word = uses_word || key == "word";
      }
      choice.view = choice.view + Words{"--by", keys};
    }
    if (uses_word) choice.capture = choice.capture + Words{"-a", "word"};
    const bool has_sum = is_totals && Flip();
    const bool has_filter = Flip();
    if (has_sum || has_filter) choice.capture = choice.capture + Words{"-a", "n"};
    if (has_sum) choice.view = choice.view + Words{"--sum", "n"};
    if (has_filter) choice.selection = {"--if", OneOf({"n > 2", "n % 2 == 0", "n != 5"})};
    if (shows_stacks && Flip()) choice.view = choice.view + Words{"--max-stack", OneOf({"2", "3"})};
    if (shows_stacks && Flip()) choice.view.emplace_back("--no-inline");
    // Which calls are the slowest differs between sessions, so all are asked for.
    if (returns && is_totals && format == "json" && Flip())
      choice.view = choice.view + Words{"--slowest", "100"};
    return choice;
  }

 private:
  bool Flip() { return random_() % 2 == 0; }
  std::string OneOf(const Words& words) { return words[random_() % words.size()]; }

  std::mt19937 random_;
};

// Sorted, and without what depends on when each session read the clock.
Words Lines(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  Words lines;
  for (const std::string_view line : Split(outcome.out, '\n')) {
    if (!line.starts_with('{')) {
      lines.emplace_back(line);
      continue;
    }
    Json object = Json::parse(line);
    for (const char* key :
         {"time_ns", "cpu", "duration_ns", "histogram", "overhead", "copied_stacks"})
      object.erase(key);
    lines.push_back(object.dump());
  }
  std::ranges::sort(lines);
  return lines;
}

class Agreement : public KernelTest {
 protected:
  // Twice through viewed.c's work, so that the kernel adds the second round up.
  void Work() {
    program_.Do("");
    program_.Do("");
  }

  Words Traced(const std::string& command, const Words& options) const {
    return Words{command, "viewed:work", "viewed:leaf", "-p", program_.pid_text(), "-e", "none"} +
           options;
  }

  std::string Detach(const Words& arguments) const {
    const Outcome outcome = RunClient(arguments + Words{"--detach"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out.substr(0, outcome.out.find('\n'));
  }

  void ExpectAllAgree(const Choice& choice) {
    const auto& [capture, selection, view] = choice;
    SCOPED_TRACE(testing::PrintToString(capture + selection + view));
    Tracer live(Client(Traced("probe", capture + selection + view)));
    const std::string with_view = Detach(Traced("probe", capture + selection + view));
    const std::string without_view = Detach(Traced("probe", capture + selection));
    Tracer recorder(Client(Traced("record", capture + Words{"-o", Path("all")})));
    Work();

    const Words expected = Lines(live.Interrupt());
    ASSERT_FALSE(expected.empty());
    recorder.Interrupt();
    EXPECT_EQ(Lines(RunClient(Words{"replay", Path("all")} + selection + view)), expected);
    EXPECT_EQ(Lines(RunClient(Words{"stop", without_view} + view)), expected);
    Tracer attached(Client({"attach", with_view}));
    EXPECT_EQ(Lines(RunClient({"stop", with_view, "--record", Path("kept")})), expected);
    EXPECT_EQ(Lines(attached.Finish()), expected);
    EXPECT_EQ(Lines(RunClient(Words{"replay", Path("kept")} + view)), expected);
  }

  Puppet program_{{Program("viewed"), "wait"}};
};

class SeededAgreement : public Agreement, public testing::WithParamInterface<uint32_t> {};
INSTANTIATE_TEST_SUITE_P(, SeededAgreement, testing::Range(0U, 12U));

TEST_P(SeededAgreement, OfLiveAttachedAndReplayedViews) {
  ExpectAllAgree(Chooser(GetParam()).Choose());
}

TEST_F(Agreement, HoldsForStacksOfTwoFramesAndForStacksWithCallers) {
  ExpectAllAgree({.view = {"--format", "json", "--by", "stack", "--max-stack", "2"}});
  ExpectAllAgree({.view = {"--format", "json", "--by", "stack,caller"}});
}

TEST_F(Agreement, KeptTotalsAreAddedUpFurtherButNotTakenApart) {
  const std::string id = Detach(Traced("stat", {"--by", "stack,comm", "--sum", "arg0"}));
  const std::string plain = Detach(Traced("stat", {}));
  Tracer live(JsonClient(Traced("stat", {"--by", "caller", "--sum", "arg0"})));
  Work();
  for (const Words& arguments :
       {Words{"attach", plain, "--by", "stack"}, Words{"stop", plain, "--by", "caller"},
        Words{"stop", id, "--by", "pid"}, Words{"attach", id, "--sum", "arg1"},
        Words{"attach", id, "--slowest", "1"}, Words{"attach", plain, "--max-stack", "3"}}) {
    const Outcome refused = RunClient(arguments);
    EXPECT_EQ(refused.status, 2) << refused.err;
    EXPECT_THAT(refused.err, HasSubstr(arguments[2]));
  }
  EXPECT_THAT(RunClient({"sessions"}).out, Not(HasSubstr("ended")))
      << "a refused stop stops nothing";

  const Words expected = Lines(live.Interrupt());
  EXPECT_EQ(Lines(RunCommand(JsonClient({"stop", id, "--by", "caller", "--record", Path("kept")}))),
            expected);
  EXPECT_EQ(Lines(RunCommand(JsonClient({"replay", Path("kept"), "--by", "caller"}))), expected);
  EXPECT_THAT(RunClient({"replay", Path("kept"), "--by", "pid"}).err, HasSubstr("only totals"));
  EXPECT_THAT(RunClient({"replay", Path("kept"), "--if", "arg0"}).err, HasSubstr("only totals"));
}

TEST_F(Agreement, StopDoesNotPretendToRecordAnotherClientsSession) {
  Tracer own(JsonClient(Traced("probe", {})));
  EXPECT_THAT(RunClient({"stop", "1", "--record", Path("kept")}).err, HasSubstr("its own client"));
  Work();
  EXPECT_EQ(own.Stop().samples.size(), 24);
}

}  // namespace
}  // namespace pmud::test
