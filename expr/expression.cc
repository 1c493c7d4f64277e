#include "expr/expression.h"

#include <algorithm>
#include <array>
#include <cctype>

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

// Longer ones first. Unlike in C, & binds tighter than ==, so "flags & 4 == 4" means what it seems
// to.
constexpr auto kOperators = std::to_array<Operator>(
    {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"!~", 3}, {"<=", 3}, {">=", 3},
     {"<<", 7}, {">>", 7}, {"<", 3},  {">", 3},  {"~", 3},  {"|", 4},  {"^", 5},
     {"&", 6},  {"+", 8},  {"-", 8},  {"*", 9},  {"/", 9},  {"%", 9}});
constexpr int kComparison = 3;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Bytes above ASCII are letters in Go and Rust.
bool IsLetter(char c) {
  return std::isalpha(static_cast<uint8_t>(c)) != 0 || c == '_' || (c & 0x80) != 0;
}

class Parser {
 public:
  Parser(std::string_view source, size_t& at) : source_(source), at_(at) {}

  Result<Expression> Binary(int least_precedence) {
    PMUD_ASSIGN(Expression left, Unary());
    for (bool has_compared = false;;) {
      const size_t at = SkipSpace();
      const auto* found =
          std::find_if(kOperators.begin(), kOperators.end(),
                       [&](const Operator& op) { return rest().starts_with(op.text); });
      if (found == kOperators.end() || found->precedence < least_precedence) return left;
      if (found->precedence == kComparison && std::exchange(has_compared, true)) {
        return Fault("comparisons do not chain. Join them with &&.");
      }
      at_ += found->text.size();
      PMUD_ASSIGN(Expression right, Binary(found->precedence + 1));
      PMUD_ASSIGN(left, Node(Kind::kBinary, at, found->text, std::move(left), std::move(right)));
    }
  }

 private:
  std::string_view rest() const { return source_.substr(at_); }
  Error Fault(std::string_view message) const { return FaultAt(source_, at_, message); }
  Error TooDeep() const {
    return Fault(
        fmt::format("the expression is over {} levels deep. Simplify it.", kMaxExpressionDepth));
  }

  size_t SkipSpace() {
    at_ = std::min(source_.find_first_not_of(" \t\r\n", at_), source_.size());
    return at_;
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest().starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  template <typename... Operands>
  Result<Expression> Node(Kind kind, size_t at, std::string_view text, Operands... operands) const {
    Expression node{kind, at, std::string(text)};
    node.height = 1 + std::max({operands.height...});
    if (node.height > kMaxExpressionDepth) return TooDeep();
    (node.operands.push_back(std::move(operands)), ...);
    return node;
  }

  Result<Expression> Unary() {
    if (++depth_ > kMaxExpressionDepth) return TooDeep();
    const size_t at = SkipSpace();
    const bool has_operator = Take("!") || Take("-") || Take("*") || Take("~");
    PMUD_ASSIGN(Expression operand, has_operator ? Unary() : Postfix());
    --depth_;
    return has_operator ? Node(Kind::kUnary, at, source_.substr(at, 1), std::move(operand))
                        : operand;
  }

  Result<Expression> Enclosed(std::string_view closing) {
    PMUD_ASSIGN(Expression inside, Binary(0));
    if (!Take(closing)) return Fault(fmt::format("a {} is missing here.", closing));
    return inside;
  }

  // "id", or "Base::id" for that of one base class.
  Result<std::string_view> MemberName() {
    const size_t start = at_;
    for (;; at_ += 2) {
      const std::string_view name = LeadingName(rest());
      if (name.empty()) return Fault("the name of a member is missing here.");
      at_ += name.size();
      if (!rest().starts_with("::")) return source_.substr(start, at_ - start);
    }
  }

  Result<Expression> Postfix() {
    PMUD_ASSIGN(Expression value, Primary());
    for (;;) {
      const size_t at = SkipSpace();
      if (Take("[")) {
        PMUD_ASSIGN(Expression index, Enclosed("]"));
        PMUD_ASSIGN(value, Node(Kind::kIndex, at, "", std::move(value), std::move(index)));
      } else if (Take(".") || Take("->")) {
        const size_t name_at = SkipSpace();
        PMUD_ASSIGN(const std::string_view name, MemberName());
        PMUD_ASSIGN(value, Node(Kind::kMember, name_at, name, std::move(value)));
      } else {
        return value;
      }
    }
  }

  Result<Expression> Primary() {
    if (Take("(")) return Enclosed(")");
    if (rest().starts_with('"') || rest().starts_with('\'')) return String();
    if (!rest().empty() && IsDigit(rest()[0])) return Number();
    const Expression name{Kind::kName, at_, std::string(LeadingName(rest()))};
    if (name.text.empty())
      return Fault("a value is missing here: a name, a number or a \"string\".");
    at_ += name.text.size();
    return name;
  }

  Result<Expression> Number() {
    const auto is_inside = [](char c) { return IsDigit(c) || IsLetter(c) || c == '.'; };
    const std::string_view text(rest().begin(),
                                std::find_if_not(rest().begin(), rest().end(), is_inside));
    Expression number{Kind::kInteger, at_};
    std::optional<uint64_t> integer = ParseNumber<uint64_t>(text, text.starts_with('0') ? 8 : 10);
    if (text.starts_with("0x") || text.starts_with("0X")) {
      integer = ParseNumber<uint64_t>(text.substr(2), 16);
    } else if (IsLetter(text.back())) {
      const Result<uint64_t> scaled = (text.ends_with('s') ? ParseDuration : ParseSize)(text);
      if (scaled.ok()) integer = *scaled;
    } else if (text.find_first_of(".eE") != std::string_view::npos) {
      const auto [stop, error] = std::from_chars(text.begin(), text.end(), number.real);
      if (error == std::errc() && stop == text.end()) number.kind = Kind::kReal;
    }
    if (!integer && number.kind != Kind::kReal) {
      return Fault("this is not a number of 64 bits. Write one as 4096, 0x1000, 4K, 2ms or 1.5.");
    }
    number.integer = integer.value_or(0);
    at_ += text.size();
    return number;
  }

  // \* and \? stay as they are, for a glob. So does \\.
  Result<Expression> String() {
    constexpr std::string_view kLetters = "nrt0\"'";
    constexpr std::string_view kMeanings{"\n\r\t\0\"'", kLetters.size()};
    Expression string{Kind::kString, at_};
    const char quote = source_[at_++];
    for (; at_ < source_.size() && source_[at_] != quote; ++at_) {
      if (source_[at_] != '\\' || at_ + 1 == source_.size()) {
        string.text += source_[at_];
        continue;
      }
      const char letter = source_[at_ + 1];
      const auto byte = ParseNumber<uint8_t>(source_.substr(at_ + 2, 2), 16);
      if (const size_t known = kLetters.find(letter); known != std::string_view::npos) {
        string.text += kMeanings[known];
      } else if (letter == '*' || letter == '?' || letter == '\\') {
        string.text += {'\\', letter};
      } else if (letter == 'x' && byte && at_ + 4 <= source_.size()) {
        string.text += {'\\', static_cast<char>(*byte)};
        at_ += 2;
      } else {
        return Fault(R"(this escape is unknown. Use \n, \t, \xNN, \", \\ or \*.)");
      }
      ++at_;
    }
    if (at_ == source_.size())
      return FaultAt(source_, string.at, "this string has no closing quote.");
    ++at_;
    return string;
  }

  std::string_view source_;
  size_t& at_;
  int depth_ = 0;
};

}  // namespace

Error FaultAt(std::string_view source, size_t at, std::string_view message) {
  const std::string before = Printable(source.substr(0, at));
  const auto columns =
      std::count_if(before.begin(), before.end(), [](char c) { return (c & 0xc0) != 0x80; });
  return {fmt::format("{}\n  {}\n  {}^", Printable(message), Printable(source),
                      std::string(columns, ' ')),
          kWrongUsage};
}

std::string_view LeadingName(std::string_view text) {
  if (text.empty() || !IsLetter(text[0])) return {};
  return {text.begin(), std::find_if_not(text.begin(), text.end(),
                                         [](char c) { return IsLetter(c) || IsDigit(c); })};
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
  return FaultAt(source, at,
                 source[at] == '=' ? "write == to compare."
                                   : "an operator is missing here, such as == or &&.");
}

}  // namespace pmud
