// Any expression gives the same result, or the same refusal, in the kernel and in a replay of a
// recording of the same calls.
#include <random>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

// The test traces the ten calls of Number in values.cc, whose n goes from -5 to 4. These captures
// spread n over the whole range of each type, and the random expressions are made of their names.
const Words kCaptures{"n",
                      "i8=n*51:s8",
                      "i16=n*7001:s16",
                      "i32=n*0x1fffffff:s32",
                      "i64=n*0x2000000000000000:s64",  // includes the least number
                      "w8=n*51:u8",
                      "w32=n*0x1fffffff:u32",
                      "w64=u",
                      "h64=n*0x3333333333333333:x64",
                      "gap=12/n",  // null where n is 0
                      "halves=*real",
                      "odd32=n*0x3fc00000+(n>2):f32",  // includes a NaN
                      "odd64=n*0x3ff8000000000000:f64",
                      "text=word*(n%3!=0):str",  // a null pointer at every third call
                      "buffer=word:bytes[3]",
                      "pair=word:s16[2]"};

// Writes random expressions from the whole grammar. A few of them are wrong on purpose.
class ExpressionWriter {
 public:
  explicit ExpressionWriter(uint32_t seed) : random_(seed) {}

  // The result has an operator at its top, so it is a number unless it is refused.
  std::string Compound(int depth) {
    const uint32_t choice = random_() % 100;
    if (choice < 35) return Join(Integer(depth - 1), OneOf(kArithmetic), Integer(depth - 1));
    if (choice < 50) return Join(Integer(depth - 1), OneOf(kComparisons), Integer(depth - 1));
    if (choice < 65) return Join(Comparable(depth - 1), OneOf(kComparisons), Comparable(depth - 1));
    if (choice < 75) return Join(Condition(depth - 1), OneOf({"&&", "||"}), Condition(depth - 1));
    if (choice < 82) return OneOf({"-", "~", "!"}) + Integer(depth - 1);
    if (choice < 92) return TextTest();
    if (choice < 94) return Join("ended", OneOf({"==", "!="}), OneOf({"return", "\"unwound\""}));
    if (choice < 99) return Element(depth - 1);
    return Mistake();
  }

  std::string Mistake() {
    const uint32_t choice = random_() % 6;
    if (choice == 0) return Join(Float(), OneOf(kArithmetic), Integer(0));
    if (choice == 1) return Join(Float(), OneOf({"&&", "||"}), Integer(0));
    if (choice == 2) return Join(Integer(0), OneOf({"==", "~", "<"}), OneOf(kStrings));
    if (choice == 3) return Join(OneOf(kTexts), OneOf({"<", "==", "~"}), OneOf({"i8", "comm"}));
    if (choice == 4) return OneOf({"i8[0]", "pair[halves]", "comm + 1", "-halves", "text > 'a'"});
    return OneOf({"ended == \"retrun\"", "ended ~ \"r*\"", "pair == \"a\"", "n < 1 < 2", "n = 1"});
  }

 private:
  inline static const Words kArithmetic{"+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"};
  inline static const Words kComparisons{"==", "!=", "<", "<=", ">", ">="};
  inline static const Words kTexts{"text", "text", "buffer", "comm"};
  inline static const Words kStrings{"\"apple\"", "\"a*b\"",  R"("a\*b")",   "\"*an?\"",
                                     "\"*e*\"",   "\"*\"",    "\"\"",        "\"???\"",
                                     "'values'",  "\"*a*a\"", R"("\x64at")", "\"b*\""};

  static std::string Join(const std::string& left, const std::string& op,
                          const std::string& right) {
    return fmt::format("{} {} {}", left, op, right);
  }

  std::string OneOf(const Words& words) { return words[random_() % words.size()]; }
  bool OneIn(uint32_t count) { return random_() % count == 0; }

  std::string Integer(int depth) {
    if (depth > 0 && !OneIn(4)) return '(' + Compound(depth) + ')';
    if (!OneIn(3)) return OneOf({"n", "i8", "i16", "i32", "i64", "w8", "w32", "w64", "h64", "gap"});
    return OneOf({"0", "1", "2", "-1", "-3", "63", "64", "0377", "4K", "2ms", "true", "null",
                  "16777217", "0x7fffffffffffffff", "0x8000000000000000", "0xffffffffffffffff"});
  }

  std::string Float() {
    if (!OneIn(2)) return OneOf({"halves", "odd32", "odd64"});
    return OneOf({"0.0", "0.1", "1.5", "-1.5", "-2.0", "51.5", "1e19", "4611686018427387904.0"});
  }

  std::string Comparable(int depth) { return OneIn(3) ? Integer(depth) : Float(); }
  std::string Condition(int depth) { return OneIn(6) ? OneOf(kTexts) : Integer(depth); }

  std::string TextTest() {
    if (OneIn(5)) return Join(OneOf(kTexts), OneOf({"==", "!="}), "null");
    if (OneIn(8)) return Join(OneOf(kStrings), OneOf({"==", "!="}), OneOf(kTexts));
    return Join(OneOf(kTexts), OneOf({"==", "!=", "~", "!~"}), OneOf(kStrings));
  }

  // The kernel can read past the end of a string, which a recording lacks. So only the others get
  // indexes that may be out of bounds.
  std::string Element(int depth) {
    if (OneIn(5)) return "text[" + OneOf({"0", "2", "n & 1"}) + ']';
    const std::string index = OneIn(2) ? OneOf({"n", "n + 3"}) : Integer(depth);
    return OneOf({"buffer", "pair", "comm", "\"abc\""}) + '[' + index + ']';
  }

  std::mt19937 random_;
};

class SeededExpressions : public KernelTest, public testing::WithParamInterface<uint32_t> {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    Record({});
  }

  static Words TraceArguments(const Words& more_captures, const Words& options) {
    Words arguments{Program("values") + ":Number", "-r", "--max-stack", "0", "-e", "none"};
    for (const std::string& capture : kCaptures + more_captures)
      arguments = arguments + Words{"-a", capture};
    return arguments + options + Words{"--", Program("values")};
  }

  void Record(const Words& more_captures) const {
    const Outcome outcome =
        RunClient(Words{"record"} + TraceArguments(more_captures, {"-o", Path("trace")}));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Outcome FilterLive(const std::string& filter) const {
    return RunCommand(JsonClient(Words{"probe"} + TraceArguments({}, {"--if", filter})));
  }

  Outcome FilterReplay(const std::string& filter) const {
    return RunCommand(JsonClient({"replay", Path("trace"), "--if", filter}));
  }

  // Returns the n of each call that passed, or the refusal without the words that introduce it.
  static Words ResultOf(const Outcome& outcome) {
    if (outcome.status == 0) return CallsWithValue(ParseTrace(outcome), "n");
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    std::string refusal = outcome.err;
    for (const std::string introduction : {":Number: ", "--if: "}) {
      const size_t at = refusal.find(introduction);
      if (at != std::string::npos) refusal.erase(0, at + introduction.size());
    }
    return {refusal};
  }

  static Words CallsWithValue(const Trace& trace, const std::string& name) {
    Words calls;
    for (const JsonRecord& sample : trace.samples) {
      if (sample.args.at(name) != "null") calls.push_back(sample.args.at("n"));
    }
    return calls;
  }

  ExpressionWriter writer_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, SeededExpressions, testing::Range(0U, 2U));

TEST_P(SeededExpressions, KeepTheSameCallsOrGetTheSameRefusalLiveAndInAReplay) {
  for (int i = 0; i < 24; ++i) {
    const std::string filter = i % 2 == 0 ? writer_.Compound(3) : writer_.Mistake();
    EXPECT_EQ(ResultOf(FilterReplay(filter)), ResultOf(FilterLive(filter))) << filter;
  }
}

// A refused expression is passed over, so this makes sure that no part of the language was.
Words PartsMissingFrom(const std::string& expressions) {
  Words missing;
  for (const char* op : {"+",  "-",  "*", "/",  "%", "&",  "|",  "^",  "<<", ">>",
                         "==", "!=", "<", "<=", ">", ">=", "&&", "||", "~",  "!~"}) {
    if (!testing::Value(expressions, HasSubstr(fmt::format(" {} ", op)))) missing.emplace_back(op);
  }
  for (const char* pattern :
       {"-[a-z(]", "~[a-z(]", "![a-z(]", "halves", "odd32", "odd64", "[0-9][.][0-9]", "gap", "null",
        "text", "buffer", "comm", "ended", "pair[[]"}) {
    if (!testing::Value(expressions, testing::ContainsRegex(pattern)))
      missing.emplace_back(pattern);
  }
  return missing;
}

// A live trace has only one filter, and that shows only whether a value is 0. As captures, the
// kernel computes many expressions in one trace, and records all the bits of each.
TEST_P(SeededExpressions, HaveTheSameValueLiveAndInAReplay) {
  constexpr int kMinTraces = 4;
  constexpr int kMaxTraces = 30;
  constexpr size_t kExpressionsPerTrace = 28;
  std::string all_compared;
  for (int trace = 0; trace < kMaxTraces; ++trace) {
    if (trace >= kMinTraces && PartsMissingFrom(all_compared).empty()) break;
    Words expressions;
    Words captures;
    while (expressions.size() < kExpressionsPerTrace) {
      const std::string expression = writer_.Compound(1 + expressions.size() % 3);
      if (FilterReplay(expression).status != 0) continue;
      // The name keeps the replay from taking the recorded value for the expression's.
      captures.push_back(fmt::format("live{}={}", expressions.size(), expression));
      expressions.push_back(expression);
      all_compared += ' ' + expression;
    }
    ASSERT_NO_FATAL_FAILURE(Record(captures));
    const Trace live = RunJson({"replay", Path("trace")});
    ASSERT_EQ(live.samples.size(), 10);

    for (size_t i = 0; i < expressions.size(); ++i) {
      SCOPED_TRACE(expressions[i]);
      const std::string name = fmt::format("live{}", i);
      const Words known_live = CallsWithValue(live, name);
      EXPECT_EQ(ResultOf(FilterReplay(fmt::format("({}) == {}", expressions[i], name))),
                known_live);
      // This holds wherever the replay knows the value, so it must be null in the same calls.
      EXPECT_EQ(ResultOf(FilterReplay(fmt::format("({}) | 1", expressions[i]))), known_live);
    }
  }
  EXPECT_THAT(PartsMissingFrom(all_compared), testing::IsEmpty());
}

}  // namespace
}  // namespace pmud::test
