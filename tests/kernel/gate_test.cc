// diff --fail-if on real recordings. How it judges noise is tested with made-up durations, in
// tests/unit/noise_test.cc, since no test may depend on this machine's speed.
#include "tests/kernel/app_fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;

class FailIf : public AppTest {
 protected:
  void Record(const std::string& name, int percent, int calls, const std::string& options = "-r") {
    const std::string words = fmt::format("record sort_numbers {} -o {} -- {} {} {}", options, name,
                                          Program("steady"), percent, calls);
    ASSERT_EQ(Type(words).status, 0);
  }
};

TEST_F(FailIf, ExitsWithFourForAChangeAndSaysWhich) {
  // Fifty times the work is more than any neighbour can hide.
  Record("quick", 10, 100);
  Record("slow", 500, 100);
  const Outcome failed = Type("diff quick slow --fail-if 'p50 > +10%' --fail-if 'calls > +0'");
  EXPECT_EQ(failed.status, 4);
  EXPECT_THAT(failed.out, HasSubstr("measure"));
  EXPECT_THAT(failed.err, ContainsRegex("failed: p50 of sort_numbers went from .* \\(\\+"));
  EXPECT_THAT(failed.err, HasSubstr("'calls > +0': 0 failed, 1 passed, 0 undecided"));

  EXPECT_EQ(Type("diff quick quick --fail-if 'p50>+0%' --fail-if 'time > +1ns'").status, 0);
  EXPECT_EQ(Type("diff slow quick --fail-if 'p50 > +10%'").status, 0);
  EXPECT_EQ(Type("diff slow quick --fail-if 'median < -10%' --format flamegraph").status, 4);
  EXPECT_EQ(Type("diff quick slow --fail-if 'p50 > +1h'").status, 0);
  const Outcome piped = Type("diff quick - --fail-if 'p50 > +10%' --format json < slow");
  EXPECT_EQ(piped.status, 4);
  EXPECT_THAT(piped.out, HasSubstr(R"("rule":"p50 > +10%","verdict":"failed")"));
}

TEST_F(FailIf, TakesCountsAndSumsAsExact) {
  Record("hundred", 10, 100, "-a percent=arg0:int");
  Record("more", 15, 110, "-a percent=arg0:int");
  EXPECT_EQ(Type("diff hundred more --fail-if 'calls > +10%'").status, 0);
  EXPECT_EQ(Type("diff hundred more --fail-if 'calls >= +10%'").status, 4);
  EXPECT_EQ(Type("diff hundred more --fail-if 'count > +9'").status, 4);
  EXPECT_EQ(Type("diff hundred more --sum percent --fail-if 'percent > +64%'").status, 4);
  EXPECT_EQ(Type("diff hundred more --sum percent --fail-if 'percent > +65%'").status, 0);
  const Outcome by_value = Type("diff hundred more --by percent --fail-if 'calls < -1%'");
  EXPECT_THAT(by_value.err, HasSubstr("calls of sort_numbers percent=10 went from 100 to 0"));
}

TEST_F(FailIf, SaysWhenThereAreTooFewCallsAndDoesNotPass) {
  Record("few", 10, 3);
  Record("some", 10, 50);
  Record("none", 10, 0);
  for (const char* words :
       {"few some --fail-if 'p50 > +10%'", "some some --fail-if 'p99 > +10%'",
        "none none --fail-if 'p50 > +10%'", "some none --fail-if 'mean > +1%'"}) {
    const Outcome outcome = Type(fmt::format("diff {}", words));
    EXPECT_EQ(outcome.status, 5) << words;
    EXPECT_THAT(outcome.err, HasSubstr("too few calls to tell"));
  }
  // One function that is seldom called must not break every build.
  Type("record quick slow -r -o both -- ./app");
  const Outcome partly = Type("diff both both --fail-if 'p50 > +10%'");
  EXPECT_EQ(partly.status, 0);
  EXPECT_THAT(partly.err, HasSubstr("too few calls to tell: slow, with 1 and 1"));
}

TEST_F(FailIf, RefusesARuleThatItCannotJudge) {
  Record("hits", 10, 20, "-e page-faults");
  for (const auto& [rule, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"p50", "all in quotes"},
           {"p50 > +10%", "Make both recordings with -r"},
           {"p100 > +10%", "below 100"},
           {"p99 > 5ms", "needs a sign"},
           {"p99 > +5", "needs a unit"},
           {"p99 > -10%", "for a rise"},
           {"p99 > +nan%", "is not a change"},
           {"max > +10%", "Use p99"},
           {"p50 > +1% && p99 > +1%", "Repeat the option"},
           {"page-fualts > +1%", R"(Did you mean "page-faults"?)"},
           {"page-faults > +1ms", "is not a time"}}) {
    ExpectRefusal(Type(fmt::format("diff hits hits --fail-if '{}'", rule)), 2, message);
  }
}

}  // namespace
}  // namespace pmud::test
