// Each of pmud's commands in docs/other-tools.md works, and finds the calls that it is about.
#include <csignal>
#include <regex>

#include "tests/kernel/app_fixture.h"

namespace pmud::test {
namespace {

// The commands under one heading, in their order. Later ones may read the files of earlier ones.
Words CommandsUnder(const std::string& heading) {
  const std::string page = ReadWhole(SourceFile("docs/other-tools.md"));
  const size_t begin = page.find("\n## " + heading + "\n");
  const std::string section = page.substr(begin, page.find("\n## ", begin + 1) - begin);
  const std::regex command("`(pmuclient [^`]*)`");
  Words commands;
  for (std::sregex_iterator match(section.begin(), section.end(), command), end; match != end;
       ++match)
    commands.push_back((*match)[1]);
  return commands;
}

bool Matches(const std::string& text, const char* pattern) {
  return std::regex_search(text, std::regex(pattern));
}

class OtherTools : public AppTest, public testing::WithParamInterface<std::string> {
 protected:
  // A trace that starts no program of its own gets one round of the running one, and then Ctrl-C.
  Outcome Run(const std::string& command, Puppet& app) const {
    Child client(Typed(std::regex_replace(command, std::regex("4242"), app.pid_text())));
    const bool traces = Matches(command, "^pmuclient (probe|stat|top|record|leaks|locks) ");
    if (traces && !Matches(command, "-- \\./app")) {
      client.AwaitErr("attached");
      app.Do("");
      client.Signal(SIGINT);
    }
    return client.Finish();
  }
};
INSTANTIATE_TEST_SUITE_P(, OtherTools, testing::Values("perf", "bpftrace", "uftrace"),
                         [](const auto& tool) { return tool.param; });

TEST_P(OtherTools, HaveCommandsBesideThemThatWork) {
  ASSERT_EQ(Type("record malloc slow -r -o old.pmud -- ./app").status, 0);
  const auto app = StartApp();
  const Words commands = CommandsUnder(GetParam());
  ASSERT_GE(commands.size(), 10);
  for (const std::string& command : commands) {
    SCOPED_TRACE(command);
    const Outcome outcome = Run(command, *app);
    const std::string seen = outcome.out + outcome.err;
    EXPECT_EQ(outcome.status, 0) << seen;
    if (Matches(command, "^pmuclient (list|events)|--info|--format perfetto")) {
      EXPECT_NE(outcome.out, "");
    } else {
      EXPECT_THAT(seen, testing::ContainsRegex("[1-9][0-9,]* hits?, |\"hits\":[1-9]"));
    }
  }
}

TEST(OtherToolsPage, HasNoCommandOutsideThoseSections) {
  const size_t tested = CommandsUnder("perf").size() + CommandsUnder("bpftrace").size() +
                        CommandsUnder("uftrace").size();
  EXPECT_EQ(CountOf(ReadWhole(SourceFile("docs/other-tools.md")), "`pmuclient "), tested);
}

}  // namespace
}  // namespace pmud::test
