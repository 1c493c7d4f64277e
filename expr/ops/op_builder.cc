#include "expr/ops/op_builder.h"

#include <algorithm>
#include <optional>

#include "abi/op_arithmetic.h"
#include "expr/ops/abi_op.h"

namespace pmud {
namespace {

// A value that is carried to the call's end takes a kept register after those of the fields. Until
// the fields have been counted, such registers are numbered from here.
constexpr uint32_t kFirstCarried = 1U << 20;

Term ResultOf(const sym::Op& op, bool is_at_end) { return {op.to(), 0, is_at_end}; }

void SetWidth(sym::Op& op, Width width) {
  op.set_bits(width.bits % 64);
  op.set_is_signed(width.is_signed);
}

// Returns nothing for a logical op, and for a result that is unknown.
std::optional<uint64_t> FoldConstants(const pmud_op& op, uint64_t left, uint64_t right) {
  if (pmud_is_float_op(&op))
    return pmud_finish_result(&op, pmud_compute_float_op(&op, left, right));
  if (!pmud_is_integer_op(&op) || pmud_divides_by_zero(&op, right)) return std::nullopt;
  return pmud_finish_result(&op, pmud_compute_integer_op(&op, left, right));
}

}  // namespace

void OpBuilder::BeginExpression(ReadTime read_time) {
  read_time_ = read_time;
  temporaries_ = 0;
  missing_.clear();
}

OpBuilder::OpList& OpBuilder::OpsAt(bool is_at_end) {
  return is_at_end ? *program_.mutable_at_end() : *program_.mutable_at_entry();
}

// Only the right side of an op can have a constant added, and not even that if the code gives the
// operand another meaning. Any other term must be computed into a register first.
Term OpBuilder::WithoutOffset(Term term, bool is_used_at_end) {
  if (term.offset == 0) return term;
  // A constant is loaded where it is used, which saves a kept register.
  const bool is_at_end = term.is_at_end || (is_used_at_end && term.is_constant());
  return ResultOf(Emit(PMUD_CODE_ADD, {}, term, is_at_end), is_at_end);
}

Term OpBuilder::CarriedToEnd(Term term) {
  if (term.is_at_end || term.is_constant()) return term;
  if (!carriers_.contains(term.reg)) {
    Emit(PMUD_CODE_ADD, {}, {term.reg}, /*is_at_end=*/false).set_to(kFirstCarried + carried_);
    carriers_[term.reg] = kFirstCarried + carried_;
    ++carried_;
  }
  return {.reg = carriers_[term.reg], .offset = term.offset, .is_at_end = true};
}

sym::Op& OpBuilder::Emit(pmud_code code, Term left, Term right, bool is_at_end) {
  if (is_at_end) {
    left = CarriedToEnd(left);
    right = CarriedToEnd(right);
  }
  left = WithoutOffset(left, is_at_end);
  sym::Op& op = *OpsAt(is_at_end).Add();
  op.set_code(code);
  op.set_to(PMUD_REGISTER_TEMPORARY + temporaries_);
  op.set_left(left.reg);
  op.set_right(right.reg);
  op.set_operand(right.offset);
  carriers_.erase(op.to());
  ++temporaries_;
  most_temporaries_ = std::max(most_temporaries_, temporaries_);
  return op;
}

Term OpBuilder::Apply(pmud_code code, Term left, Term right, Width width, bool negates) {
  if (left.is_constant() && right.is_constant()) {
    sym::Op op;
    op.set_code(code);
    SetWidth(op, width);
    op.set_negates(negates);
    const std::optional<uint64_t> folded = FoldConstants(ToAbiOp(op), left.offset, right.offset);
    if (folded) return Term::Constant(*folded);
  }
  const bool is_at_end = left.is_at_end || right.is_at_end;
  if (code == PMUD_CODE_LOGICAL_AND || code == PMUD_CODE_LOGICAL_OR)
    right = WithoutOffset(right, is_at_end);
  sym::Op& op = Emit(code, left, right, is_at_end);
  SetWidth(op, width);
  op.set_negates(negates);
  return ResultOf(op, is_at_end);
}

Term OpBuilder::Add(Term left, Term right) {
  if (right.is_constant()) return left.Plus(right.offset);
  if (left.is_constant()) return right.Plus(left.offset);
  return Apply(PMUD_CODE_ADD, left, right);
}

Term OpBuilder::Narrow(Term term, Width width) {
  return width.bits == 64 ? term : Apply(PMUD_CODE_ADD, {}, term, width);
}

Term OpBuilder::Missing(std::string_view why) {
  if (missing_.empty()) missing_ = why;
  return ResultOf(Emit(PMUD_CODE_MISSING, {}, {}, reads_at_end()), reads_at_end());
}

Term OpBuilder::CheckBelow(Term value, Term limit, pb::ValueState otherwise) {
  return Check(value, Apply(PMUD_CODE_LESS, value, limit), otherwise);
}

Term OpBuilder::Check(Term value, Term condition, pb::ValueState otherwise) {
  if (condition.is_constant() && condition.offset != 0) return value;
  const bool is_at_end = value.is_at_end || condition.is_at_end;
  sym::Op& op = Emit(PMUD_CODE_CHECK, value, WithoutOffset(condition, is_at_end), is_at_end);
  op.set_operand(otherwise);
  return ResultOf(op, is_at_end);
}

Term OpBuilder::Select(Term condition, Term if_true, Term if_false) {
  const Term difference = Apply(PMUD_CODE_SUBTRACT, if_true, if_false);
  return Add(if_false, Apply(PMUD_CODE_MULTIPLY, condition, difference));
}

Term OpBuilder::ExitRegister(uint32_t number) {
  return ResultOf(Emit(PMUD_CODE_EXIT_REGISTER, {}, Term::Constant(number), /*is_at_end=*/true),
                  /*is_at_end=*/true);
}

Term OpBuilder::ThreadPointer() {
  return ResultOf(Emit(PMUD_CODE_THREAD_POINTER, {}, {}, reads_at_end()), reads_at_end());
}

Term OpBuilder::VectorRegister(uint32_t number, bool is_high_half, ReadTime time) {
  if (!allows_vector_registers_)
    return Missing("it is in a vector register, which only --fast can read");
  const bool is_at_end = time == ReadTime::kAtEnd;
  const Term operand = Term::Constant(2 * number + (is_high_half ? 1 : 0));
  return ResultOf(Emit(PMUD_CODE_VECTOR, {}, operand, is_at_end), is_at_end);
}

Term OpBuilder::EmitLoad(Term address, Width width, bool is_at_end, bool may_fault) {
  sym::Op& op = Emit(PMUD_CODE_LOAD, {}, address, is_at_end);
  SetWidth(op, width);
  op.set_may_fault(may_fault);
  return ResultOf(op, is_at_end);
}

Term OpBuilder::Load(Term address, Width width) {
  return EmitLoad(address, width, address.is_at_end || reads_at_end(), /*may_fault=*/true);
}

Term OpBuilder::LoadFromStack(Term address, Width width) {
  return EmitLoad(address, width, address.is_at_end, /*may_fault=*/false);
}

// Returns the index of the pattern's first entry.
int64_t OpBuilder::AddPattern(const TextPattern& pattern) {
  const int64_t first = program_.patterns_size();
  program_.mutable_patterns()->Add(pattern.begin(), pattern.end());
  return first;
}

Term OpBuilder::Match(const MemoryRange& text, const TextPattern& pattern) {
  const bool is_at_end = text.address.is_at_end || text.bytes.is_at_end || reads_at_end();
  const Term bytes = WithoutOffset(text.bytes, is_at_end);
  sym::Op& op = Emit(PMUD_CODE_MATCH, text.address, bytes, is_at_end);
  op.set_operand(AddPattern(pattern));
  op.set_ends_at_nul(text.ends_at_nul);
  op.set_may_fault(true);
  return ResultOf(op, is_at_end);
}

Term OpBuilder::Send(const MemoryRange& blob) {
  const bool is_at_end = blob.address.is_at_end || blob.bytes.is_at_end || reads_at_end();
  sym::Op& op = Emit(PMUD_CODE_SEND, blob.address, blob.bytes, is_at_end);
  op.set_ends_at_nul(blob.ends_at_nul);
  op.set_may_fault(true);
  return ResultOf(op, is_at_end);
}

Term OpBuilder::SendList(const MemoryRange& pointers, const PointerList& list) {
  const bool is_at_end = pointers.address.is_at_end || list.count.is_at_end ||
                         list.lengths.is_at_end || reads_at_end();
  const Term count =
      ResultOf(Emit(PMUD_CODE_LENGTHS, list.lengths, list.count, is_at_end), is_at_end);
  sym::Op& op = Emit(PMUD_CODE_SEND_LIST, pointers.address, count, is_at_end);
  op.set_operand(list.row_length);
  op.set_ends_at_nul(pointers.ends_at_nul);
  op.set_may_fault(true);
  return ResultOf(op, is_at_end);
}

void OpBuilder::OpenContents(uint32_t field) {
  Emit(PMUD_CODE_OPEN, {}, {}, reads_at_end()).set_to(PMUD_REGISTER_KEPT + field);
}

void OpBuilder::PutNumber(Term number, uint32_t bytes) {
  SetWidth(Emit(PMUD_CODE_PUT_NUMBER, {}, number, reads_at_end()), {.bits = 8 * bytes});
}

void OpBuilder::PutMemory(Term address, Term bytes) {
  const Term length = WithoutOffset(bytes, reads_at_end());
  Emit(PMUD_CODE_PUT_MEMORY, address, length, reads_at_end()).set_may_fault(true);
}

void OpBuilder::CloseContents(uint32_t field) {
  Emit(PMUD_CODE_CLOSE, {}, {}, reads_at_end()).set_to(PMUD_REGISTER_KEPT + field);
}

// Returns the jump's index.
int OpBuilder::EmitJumpUnless(Term condition) {
  Emit(PMUD_CODE_JUMP, condition, {}, reads_at_end());
  return OpsAt(reads_at_end()).size() - 1;
}

void OpBuilder::SetDestination(int jump, int destination) {
  OpsAt(reads_at_end())[jump].set_operand(destination - (jump + 1));
}

void OpBuilder::Scoped(const std::function<void()>& body) {
  const uint32_t outer_temporaries = temporaries_;
  body();
  temporaries_ = outer_temporaries;
}

void OpBuilder::If(Term condition, const std::function<void()>& body) {
  Scoped([&] {
    const int skip = EmitJumpUnless(condition);
    body();
    SetDestination(skip, OpsAt(reads_at_end()).size());
  });
}

void OpBuilder::While(const std::function<Term()>& condition, const std::function<void()>& body) {
  Scoped([&] {
    const int start = OpsAt(reads_at_end()).size();
    If(condition(), [&] {
      body();
      SetDestination(EmitJumpUnless(Term::Constant(0)), start);
    });
  });
}

Term OpBuilder::Variable(Term initial) {
  return ResultOf(Emit(PMUD_CODE_ADD, {}, initial, reads_at_end()), reads_at_end());
}

void OpBuilder::Assign(Term variable, Term value) {
  Emit(PMUD_CODE_ADD, {}, value, variable.is_at_end).set_to(variable.reg);
}

Term OpBuilder::InputLength(uint32_t input) {
  return {Emit(PMUD_CODE_INPUT_LENGTH, {}, Term::Constant(input), /*is_at_end=*/false).to()};
}

Term OpBuilder::InputNumber(uint32_t input) {
  return {Emit(PMUD_CODE_INPUT_NUMBER, {}, Term::Constant(input), /*is_at_end=*/false).to()};
}

Term OpBuilder::InputNotNull(uint32_t input) {
  if (input == PMUD_INPUT_COMM) return Term::Constant(1);
  return {Emit(PMUD_CODE_INPUT_NOT_NULL, {}, Term::Constant(input), /*is_at_end=*/false).to()};
}

Term OpBuilder::InputMatch(uint32_t input, const TextPattern& pattern) {
  sym::Op& op = Emit(PMUD_CODE_INPUT_MATCH, Term::Constant(input), {}, /*is_at_end=*/false);
  op.set_operand(AddPattern(pattern));
  op.set_ends_at_nul(true);
  return {op.to()};
}

Term OpBuilder::InputElement(uint32_t input, Term index, Width width, bool ends_at_nul) {
  sym::Op& op = Emit(PMUD_CODE_INPUT_ELEMENT, Term::Constant(input), index, index.is_at_end);
  SetWidth(op, width);
  op.set_ends_at_nul(ends_at_nul);
  return ResultOf(op, index.is_at_end);
}

// Returns the last op if that has just computed the term, and otherwise a new op that copies it.
sym::Op& OpBuilder::OpThatComputes(Term term) {
  OpList& ops = OpsAt(term.is_at_end);
  const bool is_temporary = term.reg >= PMUD_REGISTER_TEMPORARY && term.reg < kFirstCarried;
  if (is_temporary && term.offset == 0 && !ops.empty() && ops.rbegin()->to() == term.reg)
    return *ops.rbegin();
  return Emit(PMUD_CODE_ADD, {}, term, term.is_at_end);
}

void OpBuilder::Require(Term condition) { OpThatComputes(condition).set_is_required(true); }

void OpBuilder::Keep(Term value, uint32_t field) {
  OpThatComputes(value).set_to(PMUD_REGISTER_KEPT + field);
}

Result<sym::Program> OpBuilder::FinishForKernel(uint32_t field_count) {
  constexpr uint32_t kMaxTemporaries = PMUD_REGISTER_COUNT - PMUD_REGISTER_TEMPORARY;
  if (field_count + carried_ > PMUD_MAX_KEPT_REGISTERS) {
    return Fail("over {} values would have to be kept until the call's end. Capture fewer.",
                PMUD_MAX_KEPT_REGISTERS);
  }
  if (most_temporaries_ > kMaxTemporaries) {
    return Fail("an expression takes over {} steps. Simplify it, or split it at &&.",
                kMaxTemporaries);
  }
  const auto final_number = [&](uint32_t reg) {
    if (reg < kFirstCarried) return reg;
    return PMUD_REGISTER_KEPT + field_count + (reg - kFirstCarried);
  };
  for (OpList* ops : {program_.mutable_at_entry(), program_.mutable_at_end()}) {
    for (sym::Op& op : *ops) {
      op.set_to(final_number(op.to()));
      op.set_left(final_number(op.left()));
      op.set_right(final_number(op.right()));
    }
  }
  program_.set_kept_registers(field_count + carried_);
  return std::move(program_);
}

}  // namespace pmud
