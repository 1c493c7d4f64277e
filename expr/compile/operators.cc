#include "expr/compile/operators.h"

#include "common/limits.h"
#include "expr/compile/comparisons.h"
#include "expr/ops/text_pattern.h"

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
  pb::Field type = blob.type;
  if (!type.is_array()) type = ScalarType(pb::Field::KIND_UNSIGNED, std::max(type.bytes(), 1U));
  type.set_is_array(false);
  type.set_is_container(false);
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

Term LengthOfText(const MemoryRange& text, uint32_t character_bytes, OpBuilder& ops) {
  const ReadTime outer_read_time = ops.read_time();
  if (text.address.is_at_end || text.bytes.is_at_end) ops.set_read_time(ReadTime::kAtEnd);
  const Term bytes = MeasureText(text, character_bytes, ops);
  ops.set_read_time(outer_read_time);
  const Term length = ops.Apply(PMUD_CODE_DIVIDE, bytes, Term::Constant(character_bytes));
  return ops.CheckBelow(length, Term::Constant(kMaxMeasuredCharacters + 1), pb::VALUE_NO_END);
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
    return {ElementOfLiteral(BytesOfLiteral(literal->text), index, ops)};
  const auto* blob = std::get_if<Blob>(&whole);
  if (blob == nullptr || blob->type.is_list()) return HasNoElements();
  return {ElementOfBlob(*blob, index, ops)};
}

Term MeasureText(const MemoryRange& text, uint32_t character_bytes, OpBuilder& ops) {
  const Term too_many = Term::Constant(uint64_t{kMaxMeasuredCharacters + 1} * character_bytes);
  const Term most =
      ops.Select(ops.Apply(PMUD_CODE_LESS, text.bytes, too_many), text.bytes, too_many);
  const Term end = ops.Add(text.address, most);
  const Term at = ops.Variable(text.address);
  const Term goes_on = ops.Variable({});
  const auto is_inside = [&] {
    const Term character = ops.Load(at, {.bits = 8 * character_bytes});
    ops.Assign(goes_on,
               ops.Apply(PMUD_CODE_LOGICAL_AND, ops.Apply(PMUD_CODE_LESS, at, end), character));
    return goes_on;
  };
  ops.While(is_inside, [&] { ops.Assign(at, at.Plus(character_bytes)); });
  // The loop also ends at memory that cannot be read, and when the run has repeated too many ops.
  const Term bytes = ops.Apply(PMUD_CODE_SUBTRACT, at, text.address);
  return ops.Check(bytes, ops.Apply(PMUD_CODE_EQUAL, goes_on, {}), pb::VALUE_NO_END);
}

Result<Term> LengthOf(const Operand& whole, OpBuilder& ops) {
  if (const ProgramObject* object = ProgramObjectIn(whole)) return object->Length(ops);
  const auto* blob = std::get_if<Blob>(&whole);
  if (blob == nullptr || (blob->input && blob->type.is_list())) return HasNoLength();
  if (blob->type.is_list())
    return ops.Apply(PMUD_CODE_MULTIPLY, blob->list.count,
                     Term::Constant(std::max(blob->list.row_length, 1U)));
  if (blob->input == PMUD_INPUT_COMM) return HasNoLength();
  const Term element_bytes = Term::Constant(blob->type.bytes());
  if (blob->input) return ops.Apply(PMUD_CODE_DIVIDE, ops.InputLength(*blob->input), element_bytes);
  if (blob->memory.ends_at_nul) return LengthOfText(blob->memory, blob->type.bytes(), ops);
  return ops.Apply(PMUD_CODE_DIVIDE, blob->memory.bytes, element_bytes);
}

Error HasNoLength() {
  return Fail("len() needs a string, a buffer, an array or a container of the program's.");
}

Error HasNoElements() {
  return Fail(
      "only a pointer, an array or a container of a known type has elements. Write the offset, as "
      "in *(arg0+8):u32.");
}

}  // namespace pmud
