#include "expr/compile/expression_compiler.h"

#include <algorithm>

#include "expr/compile/operators.h"

namespace pmud {
namespace {

using Kind = Expression::Kind;

// A literal is signed, unless it is too large for that.
Number IntegerLiteral(uint64_t value) {
  const bool is_huge = value > INT64_MAX;
  return {Term::Constant(value),
          ScalarType(is_huge ? pb::Field::KIND_UNSIGNED : pb::Field::KIND_SIGNED)};
}

bool IsEnumeratorOf(const Operand& operand, const Expression& name) {
  if (name.kind != Kind::kName) return false;
  std::optional<pb::Field> type;
  if (const auto* number = std::get_if<Number>(&operand)) type = number->type;
  if (const ProgramObject* object = ProgramObjectIn(operand)) type = object->number_type();
  if (!type) return false;
  return std::ranges::any_of(type->enumerators(),
                             [&](const pb::Enumerator& own) { return own.name() == name.text; });
}

}  // namespace

Result<> ExpressionCompiler::CompileFilter(const Expression& condition) {
  // Each side of an && is a test of its own. So the first that fails ends the work, and one about a
  // call's entry rejects the call there, even if another is about its end.
  if (condition.kind == Kind::kBinary && condition.text == "&&" && !names_.HasValueOf(condition)) {
    for (const Expression& side : condition.operands) PMUD_TRY(CompileFilter(side));
    return Ok{};
  }
  ops_.BeginExpression(ReadTime::kAtEntry);
  PMUD_ASSIGN(const Operand operand, Compile(condition));
  PMUD_ASSIGN(const Number holds, At(condition, ToCondition(operand, ops_)));
  if (!ops_.missing().empty())
    return ErrorAt(condition, fmt::format("this cannot be tested: {}.", ops_.missing()));
  ops_.Require(holds.term);
  return Ok{};
}

Result<Operand> ExpressionCompiler::Compile(const Expression& expression) {
  if (names_.HasValueOf(expression)) return names_.Resolve(expression, *this);
  switch (expression.kind) {
    case Kind::kInteger:
      return {IntegerLiteral(expression.integer)};
    case Kind::kReal:
      return {RealLiteral{expression.real}};
    case Kind::kString:
      return {StringLiteral{expression.text}};
    case Kind::kIndex:
      return CompileIndex(expression);
    case Kind::kLength:
      return CompileLength(expression);
    case Kind::kUnary:
      return CompileUnary(expression);
    case Kind::kBinary:
      return CompileBinary(expression);
    default:
      return names_.Resolve(expression, *this);
  }
}

Result<Number> ExpressionCompiler::CompileInteger(const Expression& expression) {
  PMUD_ASSIGN(const Operand operand, Compile(expression));
  return At(expression, ToInteger(operand, ops_));
}

Result<Operand> ExpressionCompiler::CompileIndex(const Expression& index) {
  PMUD_ASSIGN(const Operand whole, Compile(index.operands[0]));
  PMUD_ASSIGN(const Number position, CompileInteger(index.operands[1]));
  return At(index, ApplyIndex(whole, position.term, ops_));
}

Result<Operand> ExpressionCompiler::CompileLength(const Expression& length) {
  PMUD_ASSIGN(const Operand whole, Compile(length.operands[0]));
  PMUD_ASSIGN(const Term count, At(length, LengthOf(whole, ops_)));
  return {Number{count}};
}

Result<Operand> ExpressionCompiler::CompileUnary(const Expression& unary) {
  if (unary.text == "*") return names_.Resolve(unary, *this);
  PMUD_ASSIGN(const Operand operand, Compile(unary.operands[0]));
  return At(unary, ApplyUnaryOperator(unary.text, operand, ops_));
}

Result<Operand> ExpressionCompiler::CompileBinary(const Expression& binary) {
  PMUD_ASSIGN(const Operand left, Compile(binary.operands[0]));
  // To the right of an enum, its enumerators hide every other name.
  const Expression& right_part = binary.operands[1];
  Operand right = StringLiteral{right_part.text};
  if (!IsEnumeratorOf(left, right_part)) {
    PMUD_ASSIGN(right, Compile(right_part));
  }
  PMUD_ASSIGN(Number result, At(binary, ApplyBinaryOperator(binary.text, left, right, ops_)));
  return {std::move(result)};
}

}  // namespace pmud
