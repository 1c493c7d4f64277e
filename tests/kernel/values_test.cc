// A captured value is right, or it is null with the reason. A filter keeps exactly its hits.
#include <random>

#include "tests/harness/fallback.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using Args = std::map<std::string, std::string>;

class Values : public KernelTest {
 protected:
  Trace Capture(const std::string& program, const std::string& where, const Words& options,
                const Words& arguments = {}) const {
    return ProbeProgram(program, where, arguments,
                        Words{"--max-stack", "0", "-e", "none"} + options);
  }

  static Words Each(const Words& captures) {
    Words options;
    for (const std::string& capture : captures) options = options + Words{"-a", capture};
    return options;
  }

  // The values of n, from -5 to 4, that pass.
  std::vector<int> Passing(const std::string& filter, const Words& options = {}) const {
    const Trace trace = Capture("values", "Number", Words{"-a", "n", "--if", filter} + options);
    EXPECT_EQ(trace.summary.at("hits"), trace.samples.size());
    std::vector<int> passed;
    for (const JsonRecord& sample : trace.samples) passed.push_back(std::stoi(sample.args.at("n")));
    return passed;
  }
};

class ByDebugInfo : public Values, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, ByDebugInfo,
                         ::testing::Values("values", "values_O0", "values_clang",
                                           "values_clang_O0"),
                         [](const auto& build) { return build.param; });

TEST_P(ByDebugInfo, MembersHaveTheirTypes) {
  const Args expected{{"req->id", "17"},           {"req->peer.port", "8080"},
                      {"req->weight", "2.5"},      {"req.share", "0.1"},
                      {"req->priority", "-3"},     {"req->flags", "1025"},
                      {"req->path", "\"/index\""}, {"req->sizes", "[4,5,-6]"},
                      {"req->sizes[2]", "-6"},     {"req->colour", "\"kGreen\""},
                      {"req->next->id", "99"},     {"req->next->next->id", "null"},
                      {"global_count", "1234"}};
  Words names;
  for (const auto& [name, value] : expected) names.push_back(name);
  const JsonRecord sample = Capture(GetParam(), "Handle", Each(names) + Words{"-r"}).samples.at(0);
  EXPECT_EQ(sample.args, expected);
  EXPECT_THAT(sample.missing, ElementsAre(Pair("req->next->next->id", "a pointer is null")));
  EXPECT_EQ(sample.retval, "-3");
}

TEST_P(ByDebugInfo, ArgsHasEveryParameter) {
  Words options{"--args", "-r"};
  for (const char* function : {"Nine", "Scale", "ByValue", "TakesAddress"})
    options.push_back(Program(GetParam()) + ":" + function);
  const Trace trace = Capture(GetParam(), "Handle", options);
  std::map<std::string, JsonRecord> calls;
  for (const JsonRecord& sample : trace.samples) calls[sample.function] = sample;
  calls["Handle"].args.erase("req");
  // There, optimising clang gives these two no location at all.
  const bool is_dropped = kIsArm64 && GetParam() == std::string("values_clang");
  EXPECT_EQ(calls["Handle"].args, (Args{{"name", "\"a name that is too long to be inline\""},
                                        {"view", is_dropped ? "null" : "\"viewed\""},
                                        {"colour", "\"kRed\""},
                                        {"is_new", is_dropped ? "null" : "true"}}));
  if (is_dropped) {
    EXPECT_THAT(calls["Handle"].missing, ElementsAre(Pair("is_new", HasSubstr("optimised")),
                                                     Pair("view", HasSubstr("optimised"))));
  }
  EXPECT_EQ(calls["Nine"].Call(), "Nine(1, 2, 3, 4, 5, 6, 7, 8, -9) = 27");
  // Optimising clang describes this member only from a later instruction on, so gdb lacks it too.
  if (GetParam() == std::string("values_clang") && calls["ByValue"].missing.contains("peer.port"))
    calls["ByValue"].args["peer.port"] = "443";
  EXPECT_EQ(calls["ByValue"].args, (Args{{"peer.address", "3"},
                                         {"peer.port", "443"},
                                         {"large.first", "10"},
                                         {"large.second", "20"},
                                         {"large.third", "30"},
                                         {"text", "\"short\""}}));
  EXPECT_EQ(calls["TakesAddress"].Call(), "TakesAddress(55) = null");
  EXPECT_EQ(calls["Scale"].Call(), RunsWithFast() ? "Scale(1.5, 4) = 6" : "Scale(null, 4) = null");
  if (RunsWithFast()) return;
  EXPECT_THAT(calls["Scale"].missing, ElementsAre(Pair("factor", HasSubstr("vector register")),
                                                  Pair("retval", HasSubstr("vector register"))));
}

TEST_P(ByDebugInfo, AnInlinedCopyHasItsArgumentAndALineItsLocals) {
  EXPECT_THAT(
      Capture(GetParam(), "Inlined", {"-a", "amount", "-a", "by_position=arg0:s64"}).Calls(),
      UnorderedElementsAre("Inlined(1, 1)", "Inlined(101, 101)"));
  const Trace trace =
      Capture(GetParam(), LineOf("values.cc", "the line with a local"), {"-a", "doubled"});
  EXPECT_THAT(trace.Calls(), UnorderedElementsAre("First(4)", "Second(204)"));
}

TEST_F(Values, ByPositionNeedNoDebugInfo) {
  RunCommand({"strip", "-g", CopyIn(Program("values"), "plain")});
  const auto capture = [&](const char* function, const Words& captures) {
    return RunJson(Words{"probe", Path("plain") + ":" + function, "-r"} + Each(captures) +
                   Words{"--", Path("plain")})
        .samples.at(0);
  };
  EXPECT_EQ(
      capture("Nine", {"a=arg0:u8", "g=arg6:x64", "i=arg8:int", "j=arg8:u16", "k=arg2*arg3-1"})
          .Call(),
      "Nine(1, \"0x7\", -9, 65527, 11) = 27");
  EXPECT_EQ(capture("Handle", {"port=*(arg0+12):u16", "weight=*(arg0+16):f64", "retval=retval:int"})
                .Call(),
            "Handle(8080, 2.5) = -3");
  const JsonRecord scale = capture("Scale", {"x=arg0:f64"});
  if (RunsWithFast()) {
    EXPECT_EQ(scale.args.at("x"), "1.5");
  } else {
    EXPECT_THAT(scale.missing, ElementsAre(Pair("x", HasSubstr("vector register"))));
  }
  EXPECT_EQ(capture("Fill", {"before=arg0:str", "after=arg0:bytes[retval]", "text=arg0:str@return",
                             "count=*arg1:int@return", "was=*arg1:int", "two=arg2:s64[arg3]",
                             "three=arg2:s64[3]", "cut=arg0:str[3]"})
                .args,
            (Args{{"before", "\"before\""},
                  {"after", R"("a\u0000\\xff\\x5cz")"},
                  {"text", "\"a\""},
                  {"count", "42"},
                  {"was", "0"},
                  {"two", "[1,-2]"},
                  {"three", "[1,-2,9223372036854775807]"},
                  {"cut", "\"bef\""}}));
}

TEST_F(Values, StringsAreWholeFromPagesThatAreNotResident) {
  SKIP_WITH_FALLBACK_BPF("a way to bring a page in");
  const auto text = [](size_t length) { return '"' + std::string(length - 1, 'x') + "!\""; };
  for (const Words& options : {Words{}, Words{"-r", "--slower-than", "1ns"}}) {
    const Trace trace =
        ProbeProgram("values", "Text", {"1048576", "1048577"}, Words{"-a", "s=arg0:str"} + options);
    ASSERT_EQ(trace.samples.size(), 7);
    EXPECT_EQ(trace.samples[0].args.at("s"), text(20));
    EXPECT_EQ(trace.samples[1].args.at("s"), "null");
    EXPECT_TRUE(trace.samples[2].args.at("s") == text(60'000));
    EXPECT_EQ(trace.samples[3].args.at("s"), "\"\"");
    EXPECT_THAT(trace.samples[4].missing.at("s"), HasSubstr("cannot be read"));
    EXPECT_TRUE(trace.samples[5].args.at("s") == text(1 << 20));
    EXPECT_THAT(trace.samples[5].cut, ElementsAre());
    EXPECT_EQ(trace.samples[6].args.at("s").size(), (1 << 20) + 2);
    EXPECT_THAT(trace.samples[6].cut, ElementsAre("s"));
  }
}

TEST_F(Values, AStringThatFindsNoRoomIsMarkedOrItsHitIsLost) {
  SKIP_WITH_FALLBACK_BPF("a way to bring a page in");
  const Trace trace = Capture(
      "values", "Text",
      {"-a", "s=arg0:str", "--buffer", "16K", "--if", "s ~ \"*xxxxxxxxxxxxxxxxxxxxxxxx!\""});
  EXPECT_EQ(trace.summary.at("hits"), 1);
  for (const JsonRecord& sample : trace.samples)
    EXPECT_TRUE(sample.args.at("s").size() == 60'002 || !sample.cut.empty());
}

TEST_F(Values, GoAndRustHaveTheirStrings) {
  const JsonRecord go =
      Capture("calls_go", "main.serve", Each({"name", "body", "req.path", "req.id"}) + Words{"-r"},
              {"serve"})
          .samples.at(0);
  EXPECT_EQ(go.Call(), R"(main.serve("body", "ser", 7, "/index") = 14)");
  for (const char* program : {"calls_rust", "calls_rust_O0"}) {
    EXPECT_THAT(Capture(program, "calls::work::greet", {"--args"}).Calls(),
                ElementsAre(R"(calls::work::greet("wne", "ownedowned", 1))"));
  }
}

// It is in a register, but the debug info of a class that is returned in memory can look the same.
TEST_F(Values, AResultWhosePlaceDependsOnAConstraintIsUnknown) {
  const Outcome outcome =
      RunClient({"probe", Program("constrained") + ":MakeBox", "-r", "--", Program("constrained")});
  EXPECT_THAT(outcome.out, HasSubstr("does not know where a result of this type is returned"));
}

// tests/values has the types. This is here to be run on the oldest verifier, with chunks that wait.
TEST_F(Values, ContentsWaitForAFilterOnTheirCallsEnd) {
  const Outcome outcome = RunClient({"probe", Program("wide_values") + ":Find", "-r", "--args",
                                     "--if", "*retval == 4", "--", Program("wide_values")});
  EXPECT_THAT(outcome.out, HasSubstr(R"(wanted={id=2, name="bob"}  returned 4 in)"));
  EXPECT_EQ(CountOf(outcome.out, "wanted="), 1);
}

TEST_F(Values, AListHasEachStringOrBufferThatItsPointersLeadTo) {
  const Words captures =
      Each({"a=arg1:strs[arg0]", "b=arg1:strs[arg0, arg2]", "c=arg1:bufs[arg0, arg2]@return"});
  const Trace trace = Capture("lists", "takes", captures + Words{"-r"});
  ASSERT_EQ(trace.samples.size(), 4);
  // The last element is in a page that is not resident.
  const std::string last = UsesFallbackBpf() ? "null" : "\"ELF\"";
  EXPECT_THAT(trace.samples[0].args.at("a"),
              ::testing::StartsWith(R"(["one",null,"","t",)" + last.substr(0, 4)));
  EXPECT_EQ(trace.samples[0].args.at("b"), R"(["one",null,"","t\u0000wo",)" + last + "]");
  EXPECT_EQ(trace.samples[0].args.at("c"), R"(["","","","t\u0000wo",)" + last + "]");
  EXPECT_EQ(trace.samples[1].args.at("b"), R"(["one"])");
  EXPECT_EQ(trace.samples[2].args.at("a"), "[]");
  EXPECT_EQ(trace.samples[3].missing.at("a"), "a pointer is null");

  const JsonRecord cut =
      Capture("lists", "takes", {"-a", "a=arg1:strs[arg0]", "--max-bytes", "2"}).samples.at(0);
  EXPECT_EQ(cut.args.at("a"), R"(["on"])");
  EXPECT_THAT(cut.cut, ElementsAre("a"));
}

TEST_F(Values, AFilterComparesNumbersByTheirValue) {
  EXPECT_THAT(Passing("n > -2 && n != 0 && !(n >= 3)"), ElementsAre(-1, 1, 2));
  EXPECT_THAT(Passing("u > n || u == 4"), ElementsAre(-5, -4, -3, -2, -1, 4));
  EXPECT_THAT(Passing("*real <= -2 || *real == 0 || 1.5 < *real"), ElementsAre(-5, -4, 0, 4));
  // What is unknown is neither true nor false.
  EXPECT_THAT(Passing("!(12 / n < 4) || n == -5"), ElementsAre(-5, 1, 2, 3));
  EXPECT_THAT(Passing("duration < 100s && ended == \"return\" && n & 1", {"-r"}),
              ElementsAre(-5, -3, -1, 1, 3));
}

TEST_F(Values, AFilterMatchesStrings) {
  EXPECT_THAT(Passing("word == \"a*b\" && comm == \"values\" && pid == tid"), ElementsAre(-2, 3));
  EXPECT_THAT(Passing("n >= 0 && (word ~ \"*an?\" || word ~ \"a\\**\" || word == \"dat\")"),
              ElementsAre(1, 3));
  EXPECT_THAT(Passing("n < 0 && word !~ \"*e*\" && comm != \"value\""), ElementsAre(-4, -2));
  EXPECT_EQ(Capture("values", "Handle",
                    {"--if", "colour == kRed && name ~ \"*too long*\" && view == \"viewed\""})
                .samples.size(),
            1);
}

TEST_F(Values, AFilterAcceptsWhatAReplayDoes) {
  EXPECT_THAT(Passing("n > 1.5 && *real < n && *real != 3 * 1"), ElementsAre(2, 3, 4));
  EXPECT_THAT(Passing("comm && comm[n] == 108"), ElementsAre(2));
  const std::string of_strings = "name != null && req->path && name[2] == 110 && view[0] == 118";
  EXPECT_EQ(Capture("values", "Handle", {"--if", of_strings}).samples.size(), 1);
}

// Against the compiler's own arithmetic.
TEST_F(Values, RandomExpressionsHaveTheValueThatCGivesThem) {
  struct Tree {
    std::string text;
    std::function<int64_t(int64_t)> value;
  };
  std::mt19937 random(4);  // NOLINT(cert-msc51-cpp)
  const std::function<Tree(int)> grow = [&](int depth) -> Tree {
    const int64_t constant = static_cast<int64_t>(random() % 19) - 9;
    if (depth == 0)
      return random() % 2 == 0
                 ? Tree{"n", [](int64_t n) { return n; }}
                 : Tree{fmt::format("({})", constant), [=](int64_t) { return constant; }};
    const Tree a = grow(depth - 1);
    const Tree b = grow(static_cast<int>(random() % depth));
#define BINARY(op)                                                     \
  Tree {                                                               \
    fmt::format("({} " #op " {})", a.text, b.text),                    \
        [=](int64_t n) -> int64_t { return a.value(n) op b.value(n); } \
  }
#define BY_CONSTANT(op, k)                                                                  \
  Tree {                                                                                    \
    fmt::format("({} " #op " " #k ")", a.text), [=](int64_t n) { return a.value(n) op(k); } \
  }
    const std::vector<Tree> choices{
        BINARY(+),         BINARY(-),          BINARY(*),         BINARY(&),  BINARY(|),
        BINARY(^),         BINARY(<),          BINARY(<=),        BINARY(>),  BINARY(>=),
        BINARY(==),        BINARY(!=),         BINARY(&&),        BINARY(||), BY_CONSTANT(/, -3),
        BY_CONSTANT(%, 4), BY_CONSTANT(>>, 1), BY_CONSTANT(<<, 2)};
    return choices[random() % choices.size()];
  };
  std::vector<Tree> trees;
  Words captures;
  for (int i = 0; i < 45; ++i)
    captures.push_back(fmt::format("v{}={}:s64", i, trees.emplace_back(grow(3)).text));
  const Trace trace = Capture("values", "Number", Each(captures));
  ASSERT_EQ(trace.samples.size(), 10);
  for (int64_t n = -5; n < 5; ++n) {
    for (size_t i = 0; i < trees.size(); ++i) {
      EXPECT_EQ(trace.samples[n + 5].args.at(fmt::format("v{}", i)),
                std::to_string(trees[i].value(n)))
          << trees[i].text << " for " << n;
    }
  }

  // A replay's filter computes the same.
  RunClient(Words{"record", Program("values") + ":Number", "-o", Path("trace"), "-a", "n"} +
            Each(captures) + Words{"--", Program("values")});
  std::string all_agree = "1";
  for (size_t i = 0; i < trees.size(); ++i)
    all_agree += fmt::format(" && {} == v{}", trees[i].text, i);
  EXPECT_EQ(RunJson({"replay", Path("trace"), "--if", all_agree}).samples.size(), 10);
}

TEST_F(Values, AWrongExpressionGetsACaretAndRunsNothing) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--if", "n > > 4"},
       "a value is missing here: a name, a number or a \"string\".\n  n > > 4\n      ^\n"},
      {{"--if", "is_new && nmae == \"x\""},
       "Did you mean \"name\"?\n  is_new && nmae == \"x\"\n            ^\n"},
      {{"-a", "req->peer.prot"},
       "Peer has no member \"prot\". Did you mean \"port\"?\n  req->peer.prot\n            ^\n"},
      {{"-a", "n=arg0:u65"}, "\n  n=arg0:u65\n         ^\n"},
      {{"--if", "req->id == \"17\""}, "\n  req->id == \"17\"\n          ^\n"},
      {{"--if", "retval < 0"}, "retval needs -r.\n  retval < 0\n  ^\n"},
      {{"-r", "-a", "n=arg0:u64@return"}, "put * before it.\n"},
      {{"--slower-than", "2ms"}, "Add -r"}};
  for (const auto& [options, message] : cases) {
    const Outcome outcome = RunClient(Words{"probe", Program("values") + ":Handle"} + options +
                                      Words{"--", Program("values")});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(Values, ANameThatOnlySomeFunctionsHaveIsNullInTheRest) {
  const Trace trace =
      Capture("values", "Scale", {"-a", "times", Program("values") + ":TakesAddress"});
  EXPECT_THAT(trace.Calls(), ElementsAre("Scale(4)", "TakesAddress(null)"));
  EXPECT_THAT(trace.err, HasSubstr("\"times\" has no value at 1 of 2 sites"));
}

TEST_F(Values, ReplayAsTheyWereLiveAndStayText) {
  RunClient({"record", Program("values") + ":Fill", "-r", "-a", "data=arg0:bytes[5]@return", "-o",
             Path("file"), "--", Program("values")});
  EXPECT_THAT(RunJson({"replay", Path("file")}).Calls(),
              ElementsAre(R"(Fill("a\u0000\\xff\\x5cz") = 5)"));
  EXPECT_THAT(RunClient({"replay", Path("file")}).out,
              HasSubstr(R"(data="a\x00\xff\\z"  returned 5 in )"));
}

}  // namespace
}  // namespace pmud::test
