#include "symbolizer/values/operators.h"

#include <algorithm>
#include <array>
#include <bit>

#include "common/near_matches.h"

namespace pmud {
namespace {

using Field = pb::Field;
using Step = sym::Step;

struct Meaning {
  std::string_view name;
  Step::Code code;
  bool negates = false;

  bool compares() const {
    return code == Step::CODE_EQUAL || code == Step::CODE_LESS || code == Step::CODE_GREATER;
  }
  bool is_glob() const { return name.ends_with('~'); }

  // For the two sides the other way round.
  Meaning Mirrored() const {
    const Step::Code other = code == Step::CODE_LESS ? Step::CODE_GREATER : Step::CODE_LESS;
    return {name, code == Step::CODE_EQUAL ? code : other, negates};
  }
};

constexpr auto kMeanings = std::to_array<Meaning>(
    {{"+", Step::CODE_ADD},          {"-", Step::CODE_SUBTRACT},      {"*", Step::CODE_MULTIPLY},
     {"/", Step::CODE_DIVIDE},       {"%", Step::CODE_REMAINDER},     {"&", Step::CODE_AND},
     {"|", Step::CODE_OR},           {"^", Step::CODE_XOR},           {"<<", Step::CODE_SHIFT_LEFT},
     {">>", Step::CODE_SHIFT_RIGHT}, {"&&", Step::CODE_BOTH},         {"||", Step::CODE_EITHER},
     {"==", Step::CODE_EQUAL},       {"!=", Step::CODE_EQUAL, true},  {"~", Step::CODE_EQUAL},
     {"!~", Step::CODE_EQUAL, true}, {"<", Step::CODE_LESS},          {">=", Step::CODE_LESS, true},
     {">", Step::CODE_GREATER},      {"<=", Step::CODE_GREATER, true}});

bool IsSmall(const Number& number) { return number.term.is_constant() && number.term.offset >= 0; }
bool MayBeNegative(const Number& number) {
  return number.type.kind() == Field::KIND_SIGNED && !IsSmall(number);
}
bool MayBeHuge(const Number& number) {
  return number.type.kind() != Field::KIND_SIGNED && number.type.bytes() == 8 && !IsSmall(number);
}
bool IsFloat(const Number& number) { return number.type.kind() == Field::KIND_FLOAT; }

// Order is by value, whatever the two types. Equality is by bits, so that a pointer can be -1.
Term CompareIntegers(Meaning meaning, const Number& left, const Number& right, OpBuilder& steps) {
  if (MayBeHuge(left) && MayBeNegative(right))
    return CompareIntegers(meaning.Mirrored(), right, left, steps);
  if (meaning.code == Step::CODE_EQUAL || !MayBeNegative(left) || !MayBeHuge(right)) {
    return steps.Apply(meaning.code, left.term, right.term,
                       {64, !MayBeHuge(left) && !MayBeHuge(right)}, meaning.negates);
  }
  const bool is_less = meaning.code == Step::CODE_LESS;
  const Term sign = steps.Apply(Step::CODE_LESS, left.term, {}, {64, true}, !is_less);
  return steps.Apply(is_less ? Step::CODE_OR : Step::CODE_AND, sign,
                     steps.Apply(meaning.code, left.term, right.term), {}, meaning.negates);
}

// BPF has no floats, but their magnitudes are ordered as their bits are.
Term CompareFloats(Meaning meaning, const Number& left, const Number& right, OpBuilder& steps) {
  const uint32_t bits = 8 * left.type.bytes();
  const Term infinity = Term::Constant(bits == 32 ? 0x7f800000 : 0x7ff0000000000000);
  Term has_nan;
  const auto rank = [&](Term term) {
    const Term magnitude = steps.Narrow(term, {bits - 1});
    const Term sign =
        steps.Apply(Step::CODE_SHIFT_RIGHT, term, Term::Constant(bits - 1), {1, true});
    has_nan =
        steps.Apply(Step::CODE_OR, has_nan, steps.Apply(Step::CODE_GREATER, magnitude, infinity));
    return steps.Apply(Step::CODE_SUBTRACT, steps.Apply(Step::CODE_XOR, magnitude, sign), sign);
  };
  const Term left_rank = rank(left.term);
  const Term result =
      steps.Apply(meaning.code, left_rank, rank(right.term), {64, true}, meaning.negates);
  if (meaning.name == "!=") return steps.Apply(Step::CODE_OR, result, has_nan);
  return steps.Apply(Step::CODE_GREATER, result, has_nan);
}

Result<Number> AsFloatLike(const Number& model, const Operand& other, OpBuilder& steps) {
  double value = 0;
  if (const auto* real = std::get_if<double>(&other)) {
    value = *real;
  } else {
    PMUD_ASSIGN(const Number number, ToNumber(other, steps));
    if (IsFloat(number) && number.type.bytes() == model.type.bytes()) return number;
    if (IsFloat(number) || !number.term.is_constant())
      return Fail("a float can be compared only with a literal, or a float of its own width.");
    value = static_cast<double>(number.term.offset);
  }
  return Number{
      Term::Constant(model.type.bytes() == 4 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                             : std::bit_cast<uint64_t>(value)),
      model.type};
}

// The parser has left a backslash before each character that stands for itself.
std::vector<uint32_t> PatternOf(std::string_view text, bool is_glob) {
  std::vector<uint32_t> pattern;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escaped = text[i] == '\\' && i + 1 < text.size();
    const char c = text[is_escaped ? ++i : i];
    if (is_glob && !is_escaped && (c == '*' || c == '?')) {
      pattern.push_back(c == '*' ? sym::WILDCARD_ANY_TEXT : sym::WILDCARD_ANY_BYTE);
    } else {
      pattern.push_back(static_cast<uint8_t>(c));
    }
  }
  return pattern;
}

Result<Term> CompareWithString(Meaning meaning, const Operand& operand, const std::string& literal,
                               OpBuilder& steps) {
  if (meaning.code != Step::CODE_EQUAL)
    return Fail("a string can be compared only by ==, != or a glob with ~.");
  PMUD_ASSIGN(const Operand simple, Simplify(operand, steps));
  if (const auto* blob = std::get_if<Blob>(&simple);
      blob != nullptr && !blob->type.is_array() && !blob->type.is_list()) {
    const Term matches =
        steps.Match(blob->span, PatternOf(literal, meaning.is_glob()), blob->is_comm);
    return meaning.negates ? steps.Apply(Step::CODE_EQUAL, matches, {}) : matches;
  }
  const auto* number = std::get_if<Number>(&simple);
  if (number == nullptr || number->type.enumerators().empty() || meaning.is_glob()) {
    return Fail(
        "only a string can be compared with a string. Capture it as one, with -a NAME=arg0:str.");
  }
  NearMatches near(literal);
  for (const pb::Enumerator& enumerator : number->type.enumerators()) {
    if (enumerator.name() == literal) {
      return steps.Apply(Step::CODE_EQUAL, number->term, Term::Constant(enumerator.value()), {},
                         meaning.negates);
    }
    near.Consider(enumerator.name());
  }
  return Fail(
      "it is never \"{}\". {}", literal,
      near.Suggestion(fmt::format("It may be \"{}\".", number->type.enumerators(0).name())));
}

bool IsLiteral(const Operand& operand) {
  const auto* number = std::get_if<Number>(&operand);
  return number != nullptr ? number->term.is_constant()
                           : std::holds_alternative<double>(operand) ||
                                 std::holds_alternative<std::string>(operand);
}

bool IsZero(const Operand& operand) {
  return IsLiteral(operand) && std::holds_alternative<Number>(operand) &&
         std::get<Number>(operand).term.offset == 0;
}

Result<Term> Compare(Meaning meaning, const Operand& left, const Operand& right, OpBuilder& steps) {
  if (IsLiteral(left) && !IsLiteral(right) && !meaning.is_glob())
    return Compare(meaning.Mirrored(), right, left, steps);
  if (const auto* literal = std::get_if<std::string>(&right))
    return CompareWithString(meaning, left, *literal, steps);
  if (meaning.is_glob()) return Fail("a glob in quotes must follow ~.");
  if (std::holds_alternative<Blob>(right) ||
      (std::holds_alternative<Blob>(left) && !IsZero(right))) {
    return Fail("a string can be compared only with a literal in quotes, or with null.");
  }
  PMUD_ASSIGN(const Number first, ToNumber(left, steps));
  if (IsFloat(first)) {
    PMUD_ASSIGN(const Number second, AsFloatLike(first, right, steps));
    return CompareFloats(meaning, first, second, steps);
  }
  PMUD_ASSIGN(const Number second, ToNumber(right, steps));
  if (IsFloat(second)) return Fail("an integer cannot be compared with a float.");
  return CompareIntegers(meaning, first, second, steps);
}

bool IsTypedPointer(const Operand& operand) {
  const auto* object = std::get_if<Object>(&operand);
  return object != nullptr && object->type.is_pointer() && object->type.Target().bytes() > 1;
}

}  // namespace

Number Truth(Term term) { return {term, NumberType(Field::KIND_BOOL, 1)}; }

Result<Number> ApplyOperator(std::string_view name, const Operand& left, const Operand& right,
                             OpBuilder& steps) {
  const Meaning meaning = *std::find_if(kMeanings.begin(), kMeanings.end(),
                                        [name](const Meaning& own) { return own.name == name; });
  if (meaning.compares()) {
    PMUD_ASSIGN(const Term result, Compare(meaning, left, right, steps));
    return Truth(result);
  }
  PMUD_ASSIGN(const Number first, ToNumber(left, steps));
  PMUD_ASSIGN(const Number second, ToNumber(right, steps));
  if (IsFloat(first) || IsFloat(second))
    return Fail("floats can only be compared, because BPF cannot compute with them.");
  if (name == "&&" || name == "||")
    return Truth(steps.Apply(meaning.code, first.term, second.term));
  if ((name == "+" || name == "-") && (IsTypedPointer(left) || IsTypedPointer(right))) {
    return Fail("sums are in bytes, which would mislead for this pointer. Index it with [N].");
  }
  const bool is_signed = !MayBeHuge(first) && (name == ">>" || !MayBeHuge(second));
  const Field type = NumberType(is_signed ? Field::KIND_SIGNED : Field::KIND_UNSIGNED);
  if (name == "+") return Number{steps.Add(first.term, second.term), type};
  if (name == "-" && second.term.is_constant())
    return Number{first.term.Plus(-static_cast<uint64_t>(second.term.offset)), type};
  return Number{steps.Apply(meaning.code, first.term, second.term, {64, is_signed}), type};
}

}  // namespace pmud
