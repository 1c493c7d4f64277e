#include "client/filter/filter_term.h"

#include <bit>
#include <compare>
#include <cstring>

#include "client/views/parts/value_text.h"
#include "common/near_matches.h"

namespace pmud {
namespace {

using Field = pb::Field;
using Maybe = std::optional<uint64_t>;

bool IsFloat(const FilterTerm& term) {
  return term.type.kind() == Field::KIND_FLOAT && !IsBlob(term.type);
}
bool IsInteger(const FilterTerm& term) { return !IsBlob(term.type) && !IsFloat(term); }
bool MayBeHuge(const FilterTerm& term) {
  return term.type.kind() != Field::KIND_SIGNED && term.type.bytes() == sizeof(uint64_t);
}

FilterTerm Literal(Field::Kind kind, uint64_t bits) {
  FilterTerm term = IntegerTerm(kind, [bits](const Sample&) { return bits; });
  term.is_literal = true;
  return term;
}

// Unknown if either side is.
template <typename Compute>
FilterTerm OfBoth(Field::Kind kind, const FilterTerm& left, const FilterTerm& right,
                  Compute compute) {
  FilterTerm term =
      IntegerTerm(kind, [a = left.value, b = right.value, compute](const Sample& sample) {
        const Value first = a(sample);
        const Value second = b(sample);
        return first.is_known() && second.is_known() ? Maybe(compute(first, second)) : std::nullopt;
      });
  term.is_literal = left.is_literal && right.is_literal;
  return term;
}

// A string's text is not a glob of the system's: only * and ? are special.
std::string PatternOf(std::string_view literal, bool is_glob) {
  std::string pattern;
  for (size_t i = 0; i < literal.size(); ++i) {
    const bool is_escaped = literal[i] == '\\' && i + 1 < literal.size();
    const char c = literal[is_escaped ? ++i : i];
    pattern += {is_glob && !is_escaped && (c == '*' || c == '?') ? c : '=', c};
  }
  return pattern;
}

// `pattern` has two bytes for each character: what it is, and itself. fnmatch would stop at a NUL.
Maybe Match(std::string_view pattern, const Value& text) {
  const bool is_cut = text.state == pb::VALUE_CUT;
  size_t at = 0;
  size_t retry = std::string_view::npos;
  size_t retry_text = 0;
  for (size_t i = 0;;) {
    if (at < pattern.size() && pattern[at] == '*') {
      retry = at += 2;
      retry_text = i;
      if (at == pattern.size()) return 1;
    } else if (i == text.blob.size()) {
      return is_cut ? std::nullopt : Maybe(at == pattern.size());
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at + 1] == text.blob[i])) {
      at += 2;
      ++i;
    } else if (retry != std::string_view::npos) {
      at = retry;
      i = ++retry_text;
    } else {
      return 0;
    }
  }
}

bool Holds(std::string_view op, std::partial_ordering order) {
  if (op == "!=") return std::is_neq(order);
  return (op.ends_with('=') && std::is_eq(order)) || (op.starts_with('<') && std::is_lt(order)) ||
         (op.starts_with('>') && std::is_gt(order));
}

Result<FilterTerm> Compare(const std::string& op, const FilterTerm& left, const FilterTerm& right);

Result<FilterTerm> CompareWithString(const std::string& op, const FilterTerm& left,
                                     const FilterTerm& right) {
  const bool is_glob = op.ends_with('~');
  if (!is_glob && op != "==" && op != "!=")
    return Fail("a string can be compared only by ==, != or a glob with ~.");
  const std::string_view literal = right.value({}).blob;
  if (IsBlob(left.type) && !left.type.is_array() && !left.type.is_list()) {
    return OfBoth(Field::KIND_BOOL, left, right,
                  [pattern = PatternOf(literal, is_glob), negates = op.starts_with('!')](
                      const Value& text, const Value&) {
                    const Maybe matches = Match(pattern, text);
                    return matches && negates ? Maybe(1 - *matches) : matches;
                  });
  }
  if (!IsInteger(left) || left.type.enumerators().empty() || is_glob)
    return Fail("only a string can be compared with a string.");
  NearMatches near(literal);
  for (const pb::Enumerator& enumerator : left.type.enumerators()) {
    if (enumerator.name() == literal) return Compare(op, left, IntegerLiteral(enumerator.value()));
    near.Consider(enumerator.name());
  }
  return Fail("it is never \"{}\". {}", literal,
              near.Suggestion(fmt::format("It may be \"{}\".", left.type.enumerators(0).name())));
}

// A literal beside a float of 32 bits is rounded to one, so that x == 0.1 can hold.
auto RealOf(const FilterTerm& term, const FilterTerm& other) {
  const bool rounds = term.is_literal && IsFloat(other) && other.type.bytes() == sizeof(float);
  return [type = term.type, rounds](const Value& value) {
    double real = type.kind() == Field::KIND_SIGNED
                      ? static_cast<double>(static_cast<int64_t>(value.number))
                      : static_cast<double>(value.number);
    if (type.kind() == Field::KIND_FLOAT) real = FloatOf(type, value.number);
    return rounds ? static_cast<float>(real) : real;
  };
}

Result<FilterTerm> Compare(const std::string& op, const FilterTerm& left, const FilterTerm& right) {
  const bool is_equality = op == "==" || op == "!=";
  if (right.is_literal && IsBlob(right.type)) return CompareWithString(op, left, right);
  if (op.ends_with('~')) return Fail("a glob in quotes must follow ~.");
  if (left.is_literal && !right.is_literal && is_equality) return Compare(op, right, left);
  if (IsBlob(left.type) && is_equality && right.is_literal && right.value({}).number == 0) {
    PMUD_ASSIGN(const FilterTerm is_there, TruthOf(left));
    return Compare(op, is_there, right);
  }
  if (IsBlob(left.type) || IsBlob(right.type))
    return Fail("a string can be compared only with a literal in quotes, or with null.");
  if (IsFloat(left) || IsFloat(right)) {
    return OfBoth(
        Field::KIND_BOOL, left, right,
        [op, first = RealOf(left, right), second = RealOf(right, left)](
            const Value& a, const Value& b) { return Holds(op, first(a) <=> second(b)); });
  }
  // Order is by value, whatever the two types. Equality is by bits, so that a pointer can be -1.
  const auto widened = [is_equality](const FilterTerm& term) {
    return [is_signed =
                !is_equality && term.type.kind() == Field::KIND_SIGNED](const Value& value) {
      return is_signed ? __int128_t{static_cast<int64_t>(value.number)} : __int128_t{value.number};
    };
  };
  return OfBoth(Field::KIND_BOOL, left, right,
                [op, first = widened(left), second = widened(right)](
                    const Value& a, const Value& b) { return Holds(op, first(a) <=> second(b)); });
}

Maybe Compute(char op, uint64_t a, uint64_t b, bool is_signed) {
  const __int128_t left = is_signed ? __int128_t{static_cast<int64_t>(a)} : __int128_t{a};
  const __int128_t right = is_signed ? __int128_t{static_cast<int64_t>(b)} : __int128_t{b};
  switch (op) {
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '*':
      return a * b;
    case '&':
      return a & b;
    case '|':
      return a | b;
    case '^':
      return a ^ b;
    case '<':
      return a << b % 64;
    case '>':
      return static_cast<uint64_t>(left >> b % 64);
    default:
      if (b == 0) return std::nullopt;
      return static_cast<uint64_t>(op == '/' ? left / right : left % right);
  }
}

// A side that is known can settle it alone.
Result<FilterTerm> Join(bool settling, const FilterTerm& left, const FilterTerm& right) {
  PMUD_ASSIGN(const FilterTerm first, TruthOf(left));
  PMUD_ASSIGN(const FilterTerm second, TruthOf(right));
  return IntegerTerm(Field::KIND_BOOL,
                     [a = first.value, b = second.value, settling](const Sample& sample) {
                       bool are_known = true;
                       for (const auto* side : {&a, &b}) {
                         const Value value = (*side)(sample);
                         if (value.is_known() && (value.number != 0) == settling)
                           return Maybe(settling);
                         are_known = are_known && value.is_known();
                       }
                       return are_known ? Maybe(!settling) : std::nullopt;
                     });
}

}  // namespace

FilterTerm IntegerTerm(Field::Kind kind, std::function<Maybe(const Sample&)> number) {
  FilterTerm term{{}, [number = std::move(number)](const Sample& sample) {
                    const Maybe known = number(sample);
                    return known ? Value{pb::VALUE_KNOWN, *known} : Value{};
                  }};
  term.type.set_kind(kind);
  term.type.set_bytes(kind == Field::KIND_BOOL ? 1 : sizeof(uint64_t));
  return term;
}

FilterTerm IntegerLiteral(uint64_t number) {
  return Literal(number > INT64_MAX ? Field::KIND_UNSIGNED : Field::KIND_SIGNED, number);
}

FilterTerm RealLiteral(double real) {
  return Literal(Field::KIND_FLOAT, std::bit_cast<uint64_t>(real));
}

FilterTerm StringLiteral(std::string text) {
  FilterTerm term{{},
                  [text = std::move(text)](const Sample&) {
                    return Value{pb::VALUE_KNOWN, 0, text};
                  },
                  true};
  term.type.set_kind(Field::KIND_STRING);
  return term;
}

Result<FilterTerm> TruthOf(const FilterTerm& term) {
  if (IsInteger(term)) return term;
  if (IsFloat(term) || term.is_literal) return Fail("an integer is needed here.");
  return IntegerTerm(Field::KIND_BOOL, [blob = term.value](const Sample& sample) {
    const Value value = blob(sample);
    if (value.state == pb::VALUE_NULL_POINTER) return Maybe(0);
    return value.is_known() || value.state == pb::VALUE_UNREADABLE ? Maybe(1) : std::nullopt;
  });
}

Result<FilterTerm> Combine(std::string_view op, const FilterTerm& left, const FilterTerm& right) {
  if (op == "&&" || op == "||") return Join(op == "||", left, right);
  if (op.ends_with('=') || op.ends_with('~') || op == "<" || op == ">")
    return Compare(std::string(op), left, right);
  if (!IsInteger(left) || !IsInteger(right)) return Fail("only integers can be computed with.");
  const bool is_signed = !MayBeHuge(left) && (op == ">>" || !MayBeHuge(right));
  return OfBoth(is_signed ? Field::KIND_SIGNED : Field::KIND_UNSIGNED, left, right,
                [letter = op[0], is_signed](const Value& a, const Value& b) {
                  return Compute(letter, a.number, b.number, is_signed);
                });
}

Result<FilterTerm> ElementOf(const FilterTerm& blob, const FilterTerm& index) {
  if (!IsBlob(blob.type) || blob.type.is_list() || !IsInteger(index))
    return Fail("only an array, a string or a buffer has elements, and only by an integer.");
  const Field::Kind kind = blob.type.is_array() ? blob.type.kind() : Field::KIND_UNSIGNED;
  const uint32_t bytes = blob.type.is_array() ? blob.type.bytes() : 1;
  const bool has_nul = blob.type.kind() == Field::KIND_STRING;
  FilterTerm element = OfBoth(kind, blob, index, [=](const Value& all, const Value& at) -> Maybe {
    if (has_nul && at.number == all.blob.size() && all.state == pb::VALUE_KNOWN) return 0;
    if (at.number >= all.blob.size() / bytes) return std::nullopt;
    uint64_t bits = 0;
    std::memcpy(&bits, &all.blob[at.number * bytes], bytes);
    const uint32_t spare = kind == Field::KIND_SIGNED ? 64 - 8 * bytes : 0;
    return static_cast<int64_t>(bits << spare) >> spare;
  });
  element.type.set_bytes(bytes);
  return element;
}

}  // namespace pmud
