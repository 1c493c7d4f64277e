#include "expr/compile/comparisons.h"

#include <bit>
#include <string>

#include "common/near_matches.h"
#include "expr/ops/text_pattern.h"
#include "trace/contents.h"

namespace pmud {
namespace {

using enum Comparison;

// Returns the comparison that means the same with its two sides swapped.
Comparison Mirrored(Comparison comparison) {
  switch (comparison) {
    case kLess:
      return kGreater;
    case kAtMost:
      return kAtLeast;
    case kGreater:
      return kLess;
    case kAtLeast:
      return kAtMost;
    default:
      return comparison;
  }
}

bool IsGlob(Comparison comparison) { return comparison == kGlob || comparison == kNotGlob; }
bool IsEquality(Comparison comparison) { return comparison == kEqual || comparison == kNotEqual; }

// A number that is computed from literals alone is a literal too.
bool IsLiteral(const Operand& operand) {
  if (const auto* number = std::get_if<Number>(&operand)) return number->term.is_constant();
  return std::holds_alternative<RealLiteral>(operand) ||
         std::holds_alternative<StringLiteral>(operand);
}

bool IsZero(const Operand& operand) {
  if (const auto* real = std::get_if<RealLiteral>(&operand)) return real->value == 0;
  const auto* number = std::get_if<Number>(&operand);
  return number != nullptr && number->term.is_constant() && number->term.offset == 0;
}

// Such a constant has the same value whether it is taken as signed or as unsigned.
bool IsSmallConstant(const Number& number) {
  return number.term.is_constant() && number.term.offset >= 0;
}

bool MayBeNegative(const Number& number) {
  return number.type.kind() == pb::Field::KIND_SIGNED && !IsSmallConstant(number);
}

// Whether it may be 2^63 or more.
bool MayBeHuge(const Number& number) { return number.is_unsigned_64() && !IsSmallConstant(number); }

// Order is by value, whatever the two types. Equality is by bits, so that a pointer can equal -1.
Term CompareIntegers(Comparison comparison, const Number& left, const Number& right,
                     OpBuilder& ops) {
  if (IsEquality(comparison))
    return ops.Apply(PMUD_CODE_EQUAL, left.term, right.term, {}, comparison == kNotEqual);
  if (MayBeHuge(left) && MayBeNegative(right))
    return CompareIntegers(Mirrored(comparison), right, left, ops);

  // a >= b is computed as !(a < b), and a <= b as !(a > b).
  const bool tests_less = comparison == kLess || comparison == kAtLeast;
  const bool negates = comparison == kAtLeast || comparison == kAtMost;
  const pmud_code code = tests_less ? PMUD_CODE_LESS : PMUD_CODE_GREATER;
  if (!MayBeNegative(left) || !MayBeHuge(right)) {
    const bool is_signed = !MayBeHuge(left) && !MayBeHuge(right);
    return ops.Apply(code, left.term, right.term, {.is_signed = is_signed}, negates);
  }

  // No type of 64 bits holds both sides. A negative left side is the lesser, and any other can be
  // compared as unsigned.
  const Term as_unsigned = ops.Apply(code, left.term, right.term);
  const Term is_negative = ops.Apply(PMUD_CODE_LESS, left.term, {}, {.is_signed = true});
  if (tests_less) return ops.Apply(PMUD_CODE_OR, as_unsigned, is_negative, {}, negates);
  const Term is_not_negative = ops.Apply(PMUD_CODE_EQUAL, is_negative, {});
  return ops.Apply(PMUD_CODE_AND, as_unsigned, is_not_negative, {}, negates);
}

Term CompareDoubles(Comparison comparison, Term left, Term right, OpBuilder& ops) {
  if (IsEquality(comparison))
    return ops.Apply(PMUD_CODE_DOUBLE_EQUAL, left, right, {}, comparison == kNotEqual);
  if (comparison == kLess) return ops.Apply(PMUD_CODE_DOUBLE_LESS, left, right);
  if (comparison == kAtMost) return ops.Apply(PMUD_CODE_DOUBLE_AT_MOST, left, right);
  return CompareDoubles(Mirrored(comparison), right, left, ops);
}

bool IsFloat32(const Number& number) {
  return number.is_float() && number.type.bytes() == sizeof(float);
}

Term ToDouble(const Number& number, OpBuilder& ops) {
  if (IsFloat32(number)) return ops.Apply(PMUD_CODE_FLOAT_TO_DOUBLE, {}, number.term);
  if (number.is_float()) return number.term;
  const bool is_signed = number.type.kind() == pb::Field::KIND_SIGNED;
  return ops.Apply(PMUD_CODE_INTEGER_TO_DOUBLE, {}, number.term, {.is_signed = is_signed});
}

// Takes and returns a constant that holds the bits of a double.
Term RoundedToFloat32(Term constant) {
  const double rounded = static_cast<float>(std::bit_cast<double>(constant.offset));
  return Term::Constant(std::bit_cast<uint64_t>(rounded));
}

Result<Number> ToComparable(const Operand& operand, OpBuilder& ops) {
  const auto* real = std::get_if<RealLiteral>(&operand);
  if (real == nullptr) return ToNumber(operand, ops);
  return Number{Term::Constant(std::bit_cast<uint64_t>(real->value)),
                ScalarType(pb::Field::KIND_FLOAT)};
}

// If only one side is a literal, it is the right one.
Result<Term> CompareNumbers(Comparison comparison, const Operand& left, const Operand& right,
                            OpBuilder& ops) {
  const bool is_null_test = IsZero(right) && !IsLiteral(left);
  PMUD_ASSIGN(const Number first, is_null_test ? ToNullTest(left, ops) : ToComparable(left, ops));
  PMUD_ASSIGN(const Number second, ToComparable(right, ops));
  if (!first.is_float() && !second.is_float())
    return CompareIntegers(comparison, first, second, ops);

  const Term left_double = ToDouble(first, ops);
  Term right_double = ToDouble(second, ops);
  // A literal beside a float of 32 bits is rounded to one, so that x == 0.1 can hold.
  if (IsFloat32(first) && IsLiteral(right)) right_double = RoundedToFloat32(right_double);
  return CompareDoubles(comparison, left_double, right_double, ops);
}

// Returns nothing if the operand is not text.
std::optional<Term> MatchText(const Operand& operand, const TextPattern& pattern, OpBuilder& ops) {
  if (const auto* literal = std::get_if<StringLiteral>(&operand)) {
    const std::string bytes = BytesOfLiteral(literal->text);
    const std::optional<bool> matches = MatchPattern(pattern, {pb::VALUE_KNOWN, 0, bytes});
    return Term::Constant(matches.value_or(false) ? 1 : 0);
  }
  const auto* blob = std::get_if<Blob>(&operand);
  if (blob == nullptr || blob->type.is_array() || blob->type.is_list()) return std::nullopt;
  if (blob->input) return ops.InputMatch(*blob->input, pattern);
  return ops.Match(blob->memory, pattern);
}

Result<Term> CompareWithEnumerator(Comparison comparison, const Number& number,
                                   const std::string& name, OpBuilder& ops) {
  NearMatches near(name);
  for (const pb::Enumerator& enumerator : number.type.enumerators()) {
    if (enumerator.name() == name)
      return CompareIntegers(comparison, number, {Term::Constant(enumerator.value())}, ops);
    near.Consider(enumerator.name());
  }
  const std::string example = fmt::format("It may be \"{}\".", number.type.enumerators(0).name());
  return Fail("it is never \"{}\". {}", name, near.Suggestion(example));
}

Result<Term> CompareWithString(Comparison comparison, const Operand& left,
                               const std::string& literal, OpBuilder& ops) {
  if (!IsEquality(comparison) && !IsGlob(comparison))
    return Fail("a string can be compared only by ==, != or a glob with ~.");
  PMUD_ASSIGN(const Operand value, ReadValue(left, ops));
  const auto* blob = std::get_if<Blob>(&value);
  if (blob != nullptr && IsWideText(blob->type))
    return Fail("wide text cannot be compared with a string. Compare its elements or its len().");
  const TextPattern pattern = PatternOfLiteral(literal, IsGlob(comparison));
  const std::optional<Term> matches = MatchText(value, pattern, ops);
  if (matches) {
    const bool negates = comparison == kNotEqual || comparison == kNotGlob;
    return negates ? ops.Apply(PMUD_CODE_EQUAL, *matches, {}) : *matches;
  }
  const auto* number = std::get_if<Number>(&value);
  if (number == nullptr || number->type.enumerators().empty() || IsGlob(comparison)) {
    return Fail(
        "only a string can be compared with a string. Capture it as one, with -a NAME=arg0:str.");
  }
  return CompareWithEnumerator(comparison, *number, literal, ops);
}

}  // namespace

std::optional<Comparison> ComparisonNamed(std::string_view name) {
  if (name == "==") return kEqual;
  if (name == "!=") return kNotEqual;
  if (name == "<") return kLess;
  if (name == "<=") return kAtMost;
  if (name == ">") return kGreater;
  if (name == ">=") return kAtLeast;
  if (name == "~") return kGlob;
  if (name == "!~") return kNotGlob;
  return std::nullopt;
}

Result<Term> CompileComparison(Comparison comparison, const Operand& left, const Operand& right,
                               OpBuilder& ops) {
  if (IsLiteral(left) && !IsLiteral(right) && !IsGlob(comparison))
    return CompileComparison(Mirrored(comparison), right, left, ops);
  if (const auto* literal = std::get_if<StringLiteral>(&right))
    return CompareWithString(comparison, left, literal->text, ops);
  if (IsGlob(comparison)) return Fail("a glob in quotes must follow ~.");
  if (std::holds_alternative<Blob>(right) || (std::holds_alternative<Blob>(left) && !IsZero(right)))
    return Fail("a string can be compared only with a literal in quotes, or with null.");
  return CompareNumbers(comparison, left, right, ops);
}

}  // namespace pmud
