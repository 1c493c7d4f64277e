// An expression means what its language and its function's calling convention say, or it is
// refused.
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using Args = std::map<std::string, std::string>;
using ::testing::IsEmpty;

constexpr const char* kOutOfBounds = "an index is outside the bounds of its array";
constexpr const char* kNegativeLength = "its length is negative, or too large to be one";

class Rules : public KernelTest {
 protected:
  Trace Capture(const std::string& program, const std::string& where, const Words& captures,
                Words options = {}) const {
    for (const std::string& capture : captures) options = options + Words{"-a", capture};
    return ProbeProgram(program, where, {}, Words{"--max-stack", "0", "-e", "none"} + options);
  }

  // Each key is an expression, and each value what it is at the first hit.
  void ExpectValues(const std::string& program, const std::string& where, const Args& all) const {
    Words captures;
    for (const auto& [expression, value] : all) captures.push_back(expression);
    EXPECT_EQ(Capture(program, where, captures).samples.at(0).args, all);
  }

  // Each value is a part of the error.
  void ExpectRefusals(const std::string& program, const std::string& where, const Args& all) const {
    for (const auto& [expression, reason] : all) {
      const Outcome outcome =
          RunClient({"explain", Program(program) + ":" + where, "-a", expression});
      EXPECT_EQ(outcome.status, 2) << expression;
      EXPECT_THAT(outcome.err, HasSubstr(reason));
    }
  }

  static Words Column(const Trace& trace, const std::string& name) {
    Words values;
    for (const JsonRecord& sample : trace.samples) values.push_back(sample.args.at(name));
    return values;
  }
};

TEST_F(Rules, ALibrarysVariableIsTheProgramsCopyOfIt) {
  const Trace trace = RunJson({"probe", "libexported_globals:is_allowed", "-a", "level", "-a",
                               "limits.most", "--", Program("shared_globals")});
  EXPECT_EQ(trace.samples.at(0).args, (Args{{"level", "5"}, {"limits.most", "7"}}));
}

TEST_F(Rules, AVariableThatTheLinkerDiscardedIsUnknown) {
  EXPECT_THAT(Capture("shared_globals", "main", {"never_used"}).samples.at(0).missing,
              ElementsAre(Pair("never_used", HasSubstr("optimised"))));
}

TEST_F(Rules, AnEscapeInALiteralIsOneByte) {
  ExpectValues("shared_globals", "main", {{R"("\x41\n"[0])", "65"}, {R"("\x41" == "A")", "true"}});
}

class CxxRules : public Rules, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, CxxRules, ::testing::Values("cxx_rules", "cxx_rules_clang"),
                         [](const auto& build) { return build.param; });

TEST_P(CxxRules, AMemberIsTheOneThatTheCompilerFinds) {
  ExpectValues(GetParam(), "Names",
               {{"pipe->Reader::handle", "11"},
                {"pipe->Writer::handle", "12"},
                {"square->sides", "23"},
                {"square->Shape::sides", "21"},
                {"square->edge", "24"},
                {"square->low", "24"},
                {"diamond->refs", "31"},
                {"diamond->depth", "34"},
                {"diamond->above", "33"},
                {"up->depth", "32"}});
  ExpectRefusals(GetParam(), "Names",
                 {{"pipe->handle", "ambiguous in Pipe. Write one of Reader::handle"},
                  {"square->area", "\"Polygon::area\" is a function or a static member"},
                  {"pipe->Shape::sides", "Pipe has no base \"Shape\""}});
  EXPECT_EQ(Capture(GetParam(), "Names", {"p=*pipe"}).samples.at(0).args,
            (Args{{"p.Reader::handle", "11"}, {"p.Writer::handle", "12"}}));
}

TEST_P(CxxRules, AMemberAndANamespaceHideAGlobal) {
  ExpectValues(GetParam(), "paint::Brush::Stroke",
               {{"level", "54"}, {"width", "55"}, {"shade", "53"}});
  ExpectValues(GetParam(), "Names", {{"level", "51"}, {"shade", "52"}});
}

TEST_P(CxxRules, AnIndexStaysWithinTheDeclaredBounds) {
  const Trace trace = Capture(GetParam(), "Arrays",
                              {"grid->row[i]", "grid->cells[1][i]", "grid->last[i]", "old->data[i]",
                               "packet->data[i]", "two=grid->row:s32[2]", "of_two=two[i]"});
  EXPECT_THAT(Column(trace, "grid->row[i]"), ElementsAre("null", "41", "42", "43", "null"));
  EXPECT_THAT(Column(trace, "grid->cells[1][i]"), ElementsAre("null", "4", "5", "6", "null"));
  EXPECT_THAT(Column(trace, "grid->last[i]"), ElementsAre("null", "45", "46", "null", "null"));
  EXPECT_THAT(Column(trace, "of_two"), ElementsAre("null", "41", "42", "null", "null"));
  for (const char* open_ended : {"old->data[i]", "packet->data[i]"})
    EXPECT_THAT(Column(trace, open_ended), ElementsAre("null", "97", "98", "99", "100"));
  EXPECT_EQ(trace.samples.at(4).missing.at("grid->row[i]"), kOutOfBounds);
  EXPECT_EQ(Capture(GetParam(), "Arrays", {}, {"--if", "grid->row[i] != 0"}).samples.size(), 3);

  ExpectValues(GetParam(), "Arrays",
               {{"old->data[3]", "100"},
                {"old->data", "\"abcd\""},
                {"grid->cells[1]", "[4,5,6]"},
                {"grid->cells", "[1,2,3,4,5,6]"}});
  ExpectRefusals(GetParam(), "Arrays",
                 {{"grid->row[3]", "declared bounds. Give one from 0 to 2."},
                  {"grid->row[-1]", "the index -1 is outside"},
                  {"grid->single[1]", "Give one from 0 to 0."},
                  {"grid->cells[0][3]", "Give one from 0 to 2."}});
}

// Clang leaves such a declaration out of its debug info.
TEST_F(Rules, AUsingDeclarationChoosesBetweenBases) {
  ExpectValues("cxx_rules", "Names", {{"chosen->handle", "12"}});
}

class HiddenNames : public CxxRules {};
INSTANTIATE_TEST_SUITE_P(, HiddenNames,
                         ::testing::Values("hidden_names", "hidden_names_clang",
                                           "hidden_names_type_units"),
                         [](const auto& build) { return build.param; });

TEST_P(HiddenNames, TheNearestDeclarationOfAnyKindIsMeant) {
  ExpectValues(GetParam(), "Locals", {{"first", "11"}, {"second", "12"}, {"third", "3"}});
  ExpectRefusals(GetParam(), "Locals", {{"fourth", "has no value at the entry"}});
  ExpectValues(GetParam(), "Template", {{"first", "-21"}});
  ExpectValues(GetParam(), "space::Inside",
               {{"first", "31"}, {"second", "-32"}, {"third", "33"}, {"fourth", "34"}});
  ExpectValues(GetParam(), "Box*::Static", {{"first", "41"}, {"second", "42"}});
  ExpectRefusals(GetParam(), "Box*::Static", {{"third", "an object that is not known here"}});
}

TEST_P(HiddenNames, ALambdaSeesItsCapturesAndItsObject) {
  const std::string lambda = "Owner::Run*operator*";
  ExpectValues(GetParam(), lambda,
               {{"first", "51"}, {"second", "52"}, {"third", "53"}, {"fifth", "55"}});
  ExpectRefusals(GetParam(), lambda, {{"fourth", "is not captured"}});
}

TEST_F(Rules, NamespacesThatDwzHasSplitStillHideAGlobal) {
  const std::string one = CopyIn(Program("hidden_names"), "one");
  const std::string shared = one + ".dwz";
  ASSERT_EQ(RunCommand({"dwz", "-m", shared, "-M", shared, one, CopyIn(one, "two")}).status, 0);
  EXPECT_THAT(
      RunJson({"probe", one + ":space::Inside", "-a", "first", "-a", "fourth", "--", one}).Calls(),
      ElementsAre("space::Inside(31, 34)"));
}

// Clang leaves both out of its debug info.
TEST_F(Rules, AnEnumeratorOrAUsingDeclarationHidesTheMemberOfABase) {
  ExpectValues("hidden_names", "Members", {{"bottom->kept", "61"}});
  ExpectRefusals("hidden_names", "Members", {{"bottom->count", "is an enumerator"}});
}

TEST_F(Rules, DebugInfoWithoutTypesCountsAsNone) {
  for (const char* program : {"unused_g1", "unused_clang_lines"}) {
    EXPECT_THAT(Capture(program, "sum", {"arg0", "arg1"}, {"-r"}).Calls(),
                ElementsAre("sum(11, 22) = 33"));
    const Outcome outcome = RunClient({"explain", Program(program) + ":sum", "--args"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("as with -g1"));
  }
}

TEST_F(Rules, AFunctionWithoutTypesMayStillHaveFullDebugInfo) {
  for (const char* program : {"no_types", "unused_lto", "unused_clang"}) {
    EXPECT_THAT(Capture(program, "nothing", {}, {"--args", "-r"}).samples.at(0).missing,
                ElementsAre(Pair("retval", "the function returns nothing")));
  }
}

TEST_F(Rules, ArgumentsKeepTheirNumbersWhenClangDropsOne) {
  ExpectValues("unused_clang", "skips_first", {{"arg0", "null"}, {"arg1", "22"}, {"arg2", "33"}});
}

TEST_F(Rules, ArithmeticHas64BitsWhateverTheTypes) {
  ExpectValues("unused_clang", "ring",
               {{"head-tail", "-1"}, {"(head-tail)&0xffffffff", "4294967295"}});
  EXPECT_EQ(Capture("unused_clang", "ring", {}, {"--if", "n < head"}).samples.size(), 1);
}

TEST_F(Rules, ANegativeLengthIsNullWhateverItsWidth) {
  const Trace returned = Capture("lengths", "receive",
                                 {"got=arg1:bytes[retval]@return", "text=arg1:str[retval]@return",
                                  "pairs=arg1:u16[retval/2]@return"},
                                 {"-r"});
  EXPECT_EQ(returned.samples.at(0).args,
            (Args{{"got", "\"abc\""}, {"text", "\"abc\""}, {"pairs", "[25185]"}}));
  EXPECT_EQ(
      returned.samples.at(1).missing,
      (Args{{"got", kNegativeLength}, {"text", kNegativeLength}, {"pairs", kNegativeLength}}));

  for (const auto& [program, lengths] : {std::pair("lengths", Words{"arg1", "arg2"}),
                                         {"lengths_typed", {"narrow", "wide", "size"}}}) {
    Words captures;
    for (const std::string& length : lengths) {
      for (const char* type : {"arg0:bytes", "arg0:u64", "arg4:strs"})
        captures.push_back(fmt::format("v{}={}[{}]", captures.size(), type, length));
    }
    const Trace trace = Capture(program, "takes", captures);
    EXPECT_THAT(trace.samples.at(0).missing, IsEmpty());
    EXPECT_EQ(trace.samples.at(1).missing.size(), captures.size());
    EXPECT_THAT(trace.samples[1].missing, ::testing::Each(Pair(::testing::_, kNegativeLength)));
  }
  EXPECT_THAT(Column(Capture("lengths", "takes", {"all=arg4:bufs[3, arg5]"}), "all"),
              ElementsAre(R"(["abc","b","cde"])", R"([null,"b",null])"));
  ExpectRefusals("lengths", "takes", {{"arg0:bytes[-1]", "a length cannot be negative"}});
}

#ifdef __x86_64__

TEST_F(Rules, AResultThatTheCodeNeverSetsIsNull) {
  EXPECT_THAT(Capture("unused_clang", "ignored", {}, {"-r"}).samples.at(0).missing,
              ElementsAre(Pair("retval", HasSubstr("dropped"))));
  // Newer Clangs mark a function that they have changed, but do not say that its result is kept.
  const std::string debug_info = RunCommand({"readelf", "-wi", Program("unused_clang")}).out;
  const bool is_marked = debug_info.find("(nocall)") != std::string::npos;
  EXPECT_THAT(Capture("unused_clang", "skips_first", {}, {"-r"}).Calls(),
              ElementsAre(is_marked ? "skips_first() = null" : "skips_first() = 55"));
}

TEST_F(Rules, VariableArgumentsHaveNumbersUnderMicrosoftsConvention) {
  ExpectValues("unused_clang", "several",
               {{"arg0", "1"}, {"arg1", "2"}, {"arg3", "4"}, {"arg4", "5"}});
}

TEST_F(Rules, AProcedureThatIsInlinedInAFortranModuleIsFound) {
  EXPECT_EQ(Capture("inlined_fortran", "add", {}).samples.size(), 2);
}

TEST_F(Rules, FortranArraysHaveTheirOwnBoundsAndOrder) {
  ExpectValues("arrays_fortran", "fixed",
               {{"line[1]", "1"},
                {"line[3]", "3"},
                {"around[-2]", "-2"},
                {"around[1]", "1"},
                {"table[2][0]", "20"},
                {"table[1][2]", "12"},
                {"open[3]", "3"},
                {"line", "[1,2,3]"}});
  const Trace trace = Capture("arrays_fortran", "fixed", {"line[i]", "table[2][i]"});
  EXPECT_THAT(Column(trace, "line[i]"), ElementsAre("null", "1", "2", "3", "null"));
  EXPECT_THAT(Column(trace, "table[2][i]"), ElementsAre("20", "21", "22", "null", "null"));
  ExpectRefusals("arrays_fortran", "fixed",
                 {{"line[0]", "Give one from 1 to 3."}, {"open[0]", "It begins at 1."}});
  EXPECT_THAT(Capture("arrays_fortran", "fixed", {"table[1]"}).samples.at(0).missing,
              ElementsAre(Pair("table[1]", HasSubstr("Give all 2 indexes"))));
  EXPECT_THAT(
      Capture("arrays_fortran", "__shapes_MOD_varying", {"described"}).samples.at(0).missing,
      ElementsAre(Pair("described", HasSubstr("has a descriptor"))));
  ExpectRefusals("arrays_fortran", "__shapes_MOD_varying",
                 {{"described[1]", "has a descriptor"},
                  {"described:s32[2]", "has a descriptor"},
                  {"sized[5]", "known only at run time"}});
}

class Conventions : public Rules, public ::testing::WithParamInterface<const char*> {
 protected:
  // By name and by position.
  Trace FiveArguments(const std::string& function) const {
    return Capture(GetParam(), function, {"arg0", "arg1", "arg2", "arg3", "arg4"},
                   {"--args", "-r"});
  }
};
INSTANTIATE_TEST_SUITE_P(, Conventions,
                         ::testing::Values("conventions", "conventions_O0", "conventions_clang",
                                           "conventions_clang_O0"),
                         [](const auto& build) { return build.param; });

TEST_P(Conventions, ArgumentsAndResultsAreRightUnderEach) {
  const bool is_clang = std::string_view(GetParam()).find("clang") != std::string_view::npos;
  Words functions{"by_default", "by_microsoft"};
  if (is_clang) functions = functions + Words{"by_vectorcall*", "by_swiftcall", "*by_regcall"};
  for (const std::string& function : functions) {
    const Trace trace = FiveArguments(function);
    JsonRecord call = trace.samples.at(0);
    // It comes in rax, which is free for the function's first instructions to use.
    if (function == "*by_regcall" && call.missing.contains("a") && call.missing.contains("arg0"))
      call.args["a"] = call.args["arg0"] = "1";
    EXPECT_EQ(call.Call(), call.function + "(1, 1, 2, 3, 4, 5, 2, 3, 4, 5) = 12345") << function;
    EXPECT_THAT(trace.err, Not(HasSubstr("calling convention")));
  }
  if (is_clang) {
    EXPECT_THAT(Capture(GetParam(), "by_preserve_most", {"arg0", "arg1"}, {"--args"}).Calls(),
                ElementsAre("by_preserve_most(1, 1, 2, 2)"));
  }
}

TEST_P(Conventions, AFloatTakesAPlaceUnderMicrosoftsButNoNumber) {
  const JsonRecord call = Capture(GetParam(), "mixed", {"arg0", "arg1"}, {"--args"}).samples.at(0);
  EXPECT_EQ(call.args, (Args{{"arg0", "8"},
                             {"arg1", "9"},
                             {"count", "8"},
                             {"letter", "9"},
                             {"ratio", RunsWithFast() ? "0.5" : "null"}}));
  if (RunsWithFast()) return;
  EXPECT_THAT(call.missing, ElementsAre(Pair("ratio", HasSubstr("vector register"))));
}

TEST_P(Conventions, WithoutDebugInfoMicrosoftsGetsANotice) {
  const std::string plain = CopyIn(Program(GetParam()), "plain");
  RunCommand({"strip", "-g", plain});
  for (const char* function : {"by_microsoft", "mixed"}) {
    EXPECT_THAT(RunClient({"explain", plain + ":" + function, "-a", "arg0"}).out,
                HasSubstr("looks as if it had Microsoft's calling convention"));
  }
  const Trace trace =
      RunJson({"probe", plain + ":by_microsoft", plain + ":by_default", "-a", "arg3", "--", plain});
  EXPECT_THAT(trace.Calls(), ElementsAre("by_default(4)", "by_microsoft(1)"));
  EXPECT_THAT(trace.err, HasSubstr("by_microsoft: its code looks as if it had Microsoft's"));
  EXPECT_EQ(CountOf(trace.err, "calling convention"), 1);
}

#endif

}  // namespace
}  // namespace pmud::test
