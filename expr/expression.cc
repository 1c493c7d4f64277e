#include "expr/expression.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include "common/limits.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

using Kind = Expression::Kind;

struct Operator {
  std::string_view text;
  int precedence;
};

// An operator comes before any that is a prefix of it. Unlike in C, & binds tighter than ==, so
// "flags & 4 == 4" means what it seems to.
constexpr auto kOperators = std::to_array<Operator>(
    {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"!~", 3}, {"<=", 3}, {">=", 3},
     {"<<", 7}, {">>", 7}, {"<", 3},  {">", 3},  {"~", 3},  {"|", 4},  {"^", 5},
     {"&", 6},  {"+", 8},  {"-", 8},  {"*", 9},  {"/", 9},  {"%", 9}});
constexpr int kComparisonPrecedence = 3;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Bytes above ASCII are letters in Go and Rust.
bool IsLetter(char c) {
  return std::isalpha(static_cast<uint8_t>(c)) != 0 || c == '_' || (c & 0x80) != 0;
}

bool IsNameCharacter(char c) { return IsLetter(c) || IsDigit(c); }

// Returns null if the text does not begin with a binary operator.
const Operator* LeadingOperator(std::string_view text) {
  for (const Operator& candidate : kOperators) {
    if (text.starts_with(candidate.text)) return &candidate;
  }
  return nullptr;
}

// As in C, a leading 0 means octal. A unit that ends in s is a time, and any other is a size.
std::optional<uint64_t> ParseIntegerLiteral(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X"))
    return ParseNumber<uint64_t>(text.substr(2), 16);
  if (!IsLetter(text.back())) return ParseNumber<uint64_t>(text, text.starts_with('0') ? 8 : 10);
  const Result<uint64_t> scaled = text.ends_with('s') ? ParseDuration(text) : ParseSize(text);
  if (!scaled.ok()) return std::nullopt;
  return *scaled;
}

std::optional<double> ParseRealLiteral(std::string_view text) {
  if (text.find_first_of(".eE") == std::string_view::npos) return std::nullopt;
  double real = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), real);
  if (error != std::errc() || stop != text.end()) return std::nullopt;
  return real;
}

// A braced list would copy the whole tree of each operand.
std::vector<Expression> Operands(Expression first, std::optional<Expression> second = {}) {
  std::vector<Expression> operands;
  operands.push_back(std::move(first));
  if (second) operands.push_back(*std::move(second));
  return operands;
}

// A recursive descent parser. Each method reads the form that it is named for, from `at` on.
class Parser {
 public:
  Parser(std::string_view source, size_t& at) : source_(source), at_(at) {}

  Result<Expression> Binary(int least_precedence) {
    PMUD_ASSIGN(Expression left, Unary());
    bool has_compared = false;
    for (;;) {
      const size_t at = SkipSpace();
      const Operator* found = LeadingOperator(rest());
      if (found == nullptr || found->precedence < least_precedence) return left;
      if (found->precedence == kComparisonPrecedence) {
        if (has_compared) return ErrorHere("comparisons do not chain. Join them with &&.");
        has_compared = true;
      }
      at_ += found->text.size();
      PMUD_ASSIGN(Expression right, Binary(found->precedence + 1));
      PMUD_ASSIGN(
          left, Node(Kind::kBinary, at, found->text, Operands(std::move(left), std::move(right))));
    }
  }

 private:
  std::string_view rest() const { return source_.substr(at_); }
  Error ErrorHere(std::string_view message) const { return ErrorInSource(source_, at_, message); }
  Error TooDeep() const {
    return ErrorHere(
        fmt::format("the expression is over {} levels deep. Simplify it.", kMaxExpressionDepth));
  }

  // Returns the offset of the next token.
  size_t SkipSpace() {
    at_ = std::min(source_.find_first_not_of(" \t\r\n", at_), source_.size());
    return at_;
  }

  // Moves past the token and returns true, if it comes next.
  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest().starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  Result<Expression> Node(Kind kind, size_t at, std::string_view text,
                          std::vector<Expression> operands) const {
    Expression node{.kind = kind, .at = at, .text = std::string(text)};
    for (const Expression& operand : operands)
      node.height = std::max(node.height, operand.height + 1);
    if (node.height > kMaxExpressionDepth) return TooDeep();
    node.operands = std::move(operands);
    return node;
  }

  // Every recursion of the parser passes through here, so this is where its depth is limited.
  Result<Expression> Unary() {
    ++depth_;
    if (depth_ > kMaxExpressionDepth) return TooDeep();
    const size_t at = SkipSpace();
    const bool has_operator = rest().find_first_of("!-*~") == 0;
    if (has_operator) ++at_;
    PMUD_ASSIGN(Expression operand, has_operator ? Unary() : Postfix());
    --depth_;
    if (!has_operator) return operand;
    return Node(Kind::kUnary, at, source_.substr(at, 1), Operands(std::move(operand)));
  }

  Result<Expression> Enclosed(std::string_view closing) {
    PMUD_ASSIGN(Expression inside, Binary(0));
    if (!Take(closing)) return ErrorHere(fmt::format("a {} is missing here.", closing));
    return inside;
  }

  // Reads "id", or "Base::id" for the member of one base class, or "0" for that of a tuple.
  Result<std::string_view> MemberName() {
    const size_t start = at_;
    while (!rest().empty() && IsDigit(rest()[0])) ++at_;
    if (at_ > start) return source_.substr(start, at_ - start);
    for (;;) {
      const std::string_view name = LeadingName(rest());
      if (name.empty()) return ErrorHere("the name of a member is missing here.");
      at_ += name.size();
      if (!rest().starts_with("::")) return source_.substr(start, at_ - start);
      at_ += 2;
    }
  }

  Result<Expression> Postfix() {
    PMUD_ASSIGN(Expression value, Primary());
    for (;;) {
      const size_t at = SkipSpace();
      if (Take("[")) {
        PMUD_ASSIGN(Expression index, Enclosed("]"));
        PMUD_ASSIGN(value,
                    Node(Kind::kIndex, at, "", Operands(std::move(value), std::move(index))));
      } else if (Take(".") || Take("->")) {
        const size_t name_at = SkipSpace();
        PMUD_ASSIGN(const std::string_view name, MemberName());
        PMUD_ASSIGN(value, Node(Kind::kMember, name_at, name, Operands(std::move(value))));
      } else {
        return value;
      }
    }
  }

  Result<Expression> Primary() {
    if (Take("(")) return Enclosed(")");
    if (rest().starts_with('"') || rest().starts_with('\'')) return StringLiteral();
    if (!rest().empty() && IsDigit(rest()[0])) return NumberLiteral();
    const Expression name{Kind::kName, at_, std::string(LeadingName(rest()))};
    if (name.text.empty())
      return ErrorHere("a value is missing here: a name, a number or a \"string\".");
    at_ += name.text.size();
    if (name.text != "len" || !Take("(")) return name;
    PMUD_ASSIGN(Expression whole, Enclosed(")"));
    return Node(Kind::kLength, name.at, "", Operands(std::move(whole)));
  }

  Result<Expression> NumberLiteral() {
    const auto is_inside = [](char c) { return IsNameCharacter(c) || c == '.'; };
    const std::string_view text(rest().begin(),
                                std::find_if_not(rest().begin(), rest().end(), is_inside));
    Expression number{Kind::kInteger, at_};
    if (const std::optional<uint64_t> integer = ParseIntegerLiteral(text)) {
      number.integer = *integer;
    } else if (const std::optional<double> real = ParseRealLiteral(text)) {
      number.kind = Kind::kReal;
      number.real = *real;
    } else {
      return ErrorHere(
          "this is not a number of 64 bits. Write one as 4096, 0x1000, 4K, 2ms or 1.5.");
    }
    at_ += text.size();
    return number;
  }

  // Reads a backslash and what follows it. A character that could be taken for a wildcard, or for
  // an escape, is returned with a backslash before it.
  Result<std::string> Escape() {
    constexpr std::string_view kLetters = "nrt0\"'";
    constexpr std::string_view kMeanings{"\n\r\t\0\"'", kLetters.size()};
    const char letter = source_[at_ + 1];
    const size_t known = kLetters.find(letter);
    if (known != std::string_view::npos) {
      at_ += 2;
      return std::string{kMeanings[known]};
    }
    if (letter == '*' || letter == '?' || letter == '\\') {
      at_ += 2;
      return std::string{'\\', letter};
    }
    const std::string_view digits = source_.substr(at_ + 2, 2);
    const std::optional<uint8_t> byte = ParseNumber<uint8_t>(digits, 16);
    if (letter != 'x' || digits.size() != 2 || !byte)
      return ErrorHere(R"(this escape is unknown. Use \n, \t, \xNN, \", \\ or \*.)");
    at_ += 4;
    return std::string{'\\', static_cast<char>(*byte)};
  }

  Result<Expression> StringLiteral() {
    Expression string{Kind::kString, at_};
    const char quote = source_[at_];
    ++at_;
    while (!rest().starts_with(quote)) {
      if (rest().empty())
        return ErrorInSource(source_, string.at, "this string has no closing quote.");
      if (rest().starts_with('\\') && rest().size() > 1) {
        PMUD_ASSIGN(const std::string escaped, Escape());
        string.text += escaped;
      } else {
        string.text += source_[at_];
        ++at_;
      }
    }
    ++at_;
    return string;
  }

  std::string_view source_;
  size_t& at_;
  int depth_ = 0;
};

}  // namespace

Error ErrorInSource(std::string_view source, size_t at, std::string_view message) {
  const std::string before = Printable(source.substr(0, at));
  // In UTF-8, the bytes that continue a character begin with the bits 10.
  const auto begins_character = [](char c) { return (c & 0xc0) != 0x80; };
  const auto columns = std::ranges::count_if(before, begins_character);
  return {fmt::format("{}\n  {}\n  {}^", Printable(message), Printable(source),
                      std::string(columns, ' ')),
          kWrongUsage};
}

std::string_view LeadingName(std::string_view text) {
  if (text.empty() || !IsLetter(text[0])) return {};
  return {text.begin(), std::ranges::find_if_not(text, IsNameCharacter)};
}

Result<Expression> ParseExpression(std::string_view source, size_t& at) {
  if (source.size() > kMaxExpressionBytes) {
    return Error{fmt::format("an expression of {} bytes is over the limit of {}. Shorten it.",
                             WithCommas(source.size()), WithCommas(kMaxExpressionBytes)),
                 kWrongUsage};
  }
  return Parser(source, at).Binary(0);
}

Result<Expression> ParseFilter(std::string_view source) {
  size_t at = 0;
  PMUD_ASSIGN(Expression filter, ParseExpression(source, at));
  if (at == source.size()) return filter;
  return ErrorInSource(source, at,
                       source[at] == '=' ? "write == to compare."
                                         : "an operator is missing here, such as == or &&.");
}

}  // namespace pmud
