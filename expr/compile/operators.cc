#include "expr/compile/operators.h"

#include "expr/compile/comparisons.h"

namespace pmud {
namespace {

Number TruthValue(Term term) { return {term, ScalarType(pb::Field::KIND_BOOL, 1)}; }

pmud_code ArithmeticCodeOf(std::string_view name) {
  if (name == "+") return PMUD_CODE_ADD;
  if (name == "-") return PMUD_CODE_SUBTRACT;
  if (name == "*") return PMUD_CODE_MULTIPLY;
  if (name == "/") return PMUD_CODE_DIVIDE;
  if (name == "%") return PMUD_CODE_REMAINDER;
  if (name == "&") return PMUD_CODE_AND;
  if (name == "|") return PMUD_CODE_OR;
  if (name == "^") return PMUD_CODE_XOR;
  if (name == "<<") return PMUD_CODE_SHIFT_LEFT;
  return PMUD_CODE_SHIFT_RIGHT;
}

bool IsTypedPointer(const Operand& operand) {
  const ProgramObject* object = ProgramObjectIn(operand);
  return object != nullptr && object->is_typed_pointer();
}

Result<Number> CompileArithmetic(pmud_code code, const Operand& left, const Operand& right,
                                 OpBuilder& ops) {
  PMUD_ASSIGN(const Number first, ToNumber(left, ops));
  PMUD_ASSIGN(const Number second, ToNumber(right, ops));
  if (first.is_float() || second.is_float())
    return Fail("floats can only be compared, because BPF cannot compute with them.");
  const bool is_sum = code == PMUD_CODE_ADD || code == PMUD_CODE_SUBTRACT;
  if (is_sum && (IsTypedPointer(left) || IsTypedPointer(right)))
    return Fail("sums are in bytes, which would mislead for this pointer. Index it with [N].");

  // All arithmetic has 64 bits. It is signed unless an operand's values would not fit that. The
  // count of a right shift has no say in this.
  const bool is_unsigned =
      first.is_unsigned_64() || (second.is_unsigned_64() && code != PMUD_CODE_SHIFT_RIGHT);
  const pb::Field type =
      ScalarType(is_unsigned ? pb::Field::KIND_UNSIGNED : pb::Field::KIND_SIGNED);
  if (code == PMUD_CODE_ADD) return Number{ops.Add(first.term, second.term), type};
  if (code == PMUD_CODE_SUBTRACT && second.term.is_constant())
    return Number{first.term.Plus(-static_cast<uint64_t>(second.term.offset)), type};
  return Number{ops.Apply(code, first.term, second.term, WidthOf(type)), type};
}

Result<Number> CompileLogical(pmud_code code, const Operand& left, const Operand& right,
                              OpBuilder& ops) {
  PMUD_ASSIGN(const Number first, ToCondition(left, ops));
  PMUD_ASSIGN(const Number second, ToCondition(right, ops));
  return TruthValue(ops.Apply(code, first.term, second.term));
}

// The elements of a string or a buffer are unsigned bytes.
Number ElementOfBlob(const Blob& blob, Term index, OpBuilder& ops) {
  pb::Field type = blob.type.is_array() ? blob.type : ScalarType(pb::Field::KIND_UNSIGNED, 1);
  type.set_is_array(false);
  if (blob.input) {
    const bool ends_at_nul = blob.type.kind() == pb::Field::KIND_STRING;
    return {ops.InputElement(*blob.input, index, WidthOf(type), ends_at_nul), type};
  }
  const Term element_bytes = Term::Constant(type.bytes());
  const Term count = ops.Apply(PMUD_CODE_DIVIDE, blob.memory.bytes, element_bytes);
  const Term checked = ops.CheckBelow(index, count, pb::VALUE_OUT_OF_BOUNDS);
  const Term offset = ops.Apply(PMUD_CODE_MULTIPLY, checked, element_bytes);
  return {ops.Load(ops.Add(blob.memory.address, offset), WidthOf(type)), type};
}

// The machine has no memory for literals. So this adds up, for each byte, the product of the byte
// and of whether the index selects it. The NUL at the end is an element too.
Number ElementOfLiteral(std::string_view text, Term index, OpBuilder& ops) {
  const Term checked =
      ops.CheckBelow(index, Term::Constant(text.size() + 1), pb::VALUE_OUT_OF_BOUNDS);
  Term element = ops.Apply(PMUD_CODE_MULTIPLY, checked, Term::Constant(0));
  for (size_t i = 0; i < text.size(); ++i) {
    const Term is_selected = ops.Apply(PMUD_CODE_EQUAL, checked, Term::Constant(i));
    const Term byte = Term::Constant(static_cast<uint8_t>(text[i]));
    element = ops.Add(element, ops.Apply(PMUD_CODE_MULTIPLY, is_selected, byte));
  }
  return {element, ScalarType(pb::Field::KIND_UNSIGNED, 1)};
}

}  // namespace

Result<Number> ApplyBinaryOperator(std::string_view name, const Operand& left, const Operand& right,
                                   OpBuilder& ops) {
  if (const std::optional<Comparison> comparison = ComparisonNamed(name)) {
    PMUD_ASSIGN(const Term holds, CompileComparison(*comparison, left, right, ops));
    return TruthValue(holds);
  }
  if (name == "&&") return CompileLogical(PMUD_CODE_LOGICAL_AND, left, right, ops);
  if (name == "||") return CompileLogical(PMUD_CODE_LOGICAL_OR, left, right, ops);
  return CompileArithmetic(ArithmeticCodeOf(name), left, right, ops);
}

Result<Operand> ApplyUnaryOperator(std::string_view name, const Operand& operand, OpBuilder& ops) {
  const Number zero;
  if (name == "!") {
    PMUD_ASSIGN(Number is_zero, ApplyBinaryOperator("==", zero, operand, ops));
    return {std::move(is_zero)};
  }
  if (name == "~") {
    const Number all_ones{Term::Constant(UINT64_MAX)};
    PMUD_ASSIGN(Number inverted, CompileArithmetic(PMUD_CODE_XOR, operand, all_ones, ops));
    return {std::move(inverted)};
  }
  if (const auto* real = std::get_if<RealLiteral>(&operand)) return {RealLiteral{-real->value}};
  PMUD_ASSIGN(Number negated, CompileArithmetic(PMUD_CODE_SUBTRACT, zero, operand, ops));
  negated.type.set_kind(pb::Field::KIND_SIGNED);
  return {std::move(negated)};
}

Result<Operand> ApplyIndex(const Operand& whole, Term index, OpBuilder& ops) {
  if (const ProgramObject* object = ProgramObjectIn(whole)) return object->Element(index, ops);
  if (const auto* literal = std::get_if<StringLiteral>(&whole))
    return {ElementOfLiteral(literal->text, index, ops)};
  const auto* blob = std::get_if<Blob>(&whole);
  if (blob == nullptr || blob->type.is_list()) return HasNoElements();
  return {ElementOfBlob(*blob, index, ops)};
}

Error HasNoElements() {
  return Fail(
      "only a pointer or a plain array of a known type has elements. Write the offset, as in "
      "*(arg0+8):u32.");
}

}  // namespace pmud
