#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "common/limits.h"
#include "expr/capture_syntax.h"

namespace pmud {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

std::string Bracketed(const Expression& expression) {
  if (expression.kind == Expression::Kind::kInteger) return std::to_string(expression.integer);
  if (expression.kind == Expression::Kind::kReal) return fmt::format("{:.2f}", expression.real);
  if (expression.operands.empty()) return expression.text;
  std::string text = '(' + (expression.kind == Expression::Kind::kIndex ? "[]" : expression.text);
  for (const Expression& operand : expression.operands) text += ' ' + Bracketed(operand);
  return text + ')';
}

std::string Parsed(std::string_view source) {
  const Result<Expression> filter = ParseFilter(source);
  return filter.ok() ? Bracketed(*filter) : filter.error().message;
}

TEST(Expressions, BindAsPeopleExpect) {
  EXPECT_EQ(Parsed("a || b && !c"), "(|| a (&& b (! c)))");
  EXPECT_EQ(Parsed("flags & 4 == 4"), "(== (& flags 4) 4)");
  EXPECT_EQ(Parsed("a-b-c*-d"), "(- (- a b) (* c (- d)))");
  EXPECT_EQ(Parsed("*req->peer.ports[i+1] !~ 'x'"), "(!~ (* ([] (ports (peer req)) (+ i 1))) x)");
}

TEST(Expressions, HaveNumbersWithUnits) {
  EXPECT_EQ(Parsed("2ms + 1.5us + 4K + 0x10 + 0644 + 0 + 2.5"),
            "(+ (+ (+ (+ (+ (+ 2000000 1500) 4096) 16) 420) 0) 2.50)");
  EXPECT_EQ(Parsed("18446744073709551615"), "18446744073709551615");
  EXPECT_THAT(Parsed("18446744073709551616"), HasSubstr("not a number of 64 bits"));
}

TEST(Expressions, PointAtTheirFault) {
  EXPECT_THAT(Parsed("n = 4"), EndsWith("write == to compare.\n  n = 4\n    ^"));
  EXPECT_THAT(Parsed("1 < n < 4"), EndsWith("\n  1 < n < 4\n        ^"));
  EXPECT_THAT(Parsed("s == \"é\x1b\" && (n"),
              EndsWith("\n  s == \"é\\x1b\" && (n\n                    ^"));
  EXPECT_THAT(Parsed("s == \"open"), HasSubstr("no closing quote"));
}

TEST(Expressions, AreRefusedPastTheirLimits) {
  EXPECT_THAT(Parsed(std::string(2000, '(') + "1" + std::string(2000, ')')),
              HasSubstr("levels deep"));
  std::string sum = "1";
  while (sum.size() < 4000) sum += "+1";
  EXPECT_THAT(Parsed(sum), HasSubstr("levels deep"));
  EXPECT_THAT(Parsed(std::string(kMaxExpressionBytes + 1, 'n')), HasSubstr("over the limit"));
  EXPECT_THAT(ParseCapture("a=arg0:u64[5M]").error().message, HasSubstr("over the limit"));
}

TEST(Captures, AreNamedByTheirExpressionUnlessTheyHaveAName) {
  EXPECT_EQ(ParseCapture("req->id :u32")->name, "req->id");
  EXPECT_EQ(ParseCapture("n==1")->name, "n==1");
  const Capture capture = *ParseCapture("out = arg1:s16[arg2]@return");
  EXPECT_EQ(capture.name, "out");
  EXPECT_TRUE(capture.at_return && capture.type->is_array());
  EXPECT_EQ(capture.type->bytes(), 2);
  EXPECT_EQ(capture.count->text, "arg2");
}

TEST(Captures, OfAnyTextAreParsedOrGetACaret) {
  constexpr std::array kWords{"n",  "arg1", "=", ":",  "u8", "str", "bytes",   "[",
                              "]",  "(",    ")", "*",  "->", ".",   "@return", "\"",
                              "\\", "x",    "1", "0x", " ",  "~",   "&&",      "\xff"};
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  int parsed = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string source;
    for (size_t words = random() % 7; words > 0; --words)
      source += kWords[random() % kWords.size()];
    const Result<Capture> capture = ParseCapture(source);
    parsed += capture.ok() ? 1 : 0;
    ASSERT_TRUE(capture.ok() ? !capture->name.empty() : capture.error().message.ends_with('^'))
        << source;
  }
  EXPECT_GT(parsed, 100);
}

}  // namespace
}  // namespace pmud
