#include "expr/ops/op_builder.h"

#include <algorithm>

namespace pmud {
namespace {

using Program = sym::Program;
using Step = sym::Step;

// Slots that carry a value to the call's end are numbered from here until the fields are counted.
constexpr uint32_t kFirstCarried = 1U << 20;

}  // namespace

void OpBuilder::BeginExpression(bool reads_at_end) {
  reads_at_end_ = reads_at_end;
  temporaries_ = 0;
  missing_.clear();
}

OpBuilder::Steps& OpBuilder::StepsAt(bool is_at_end) {
  return *(is_at_end ? program_.mutable_at_end() : program_.mutable_at_entry());
}

Term OpBuilder::InSlot(Term term) {
  if (term.offset == 0) return term;
  return ResultOf(Emit(Step::CODE_ADD, {}, term, term.is_at_end), term.is_at_end);
}

Term OpBuilder::Lasting(Term term) {
  if (term.is_at_end || term.is_constant()) return term;
  Emit(Step::CODE_ADD, {}, {term.slot}, false).set_to(kFirstCarried + carried_);
  return {kFirstCarried + carried_++, term.offset, true};
}

Step& OpBuilder::Emit(Code code, Term left, Term right, bool is_at_end) {
  if (is_at_end) {
    left = Lasting(left);
    left.is_at_end = true;
    right = Lasting(right);
  }
  left = InSlot(left);
  Step& step = *StepsAt(is_at_end).Add();
  step.set_code(code);
  step.set_to(Program::SLOT_TEMPORARY + temporaries_++);
  most_temporaries_ = std::max(most_temporaries_, temporaries_);
  step.set_left(left.slot);
  step.set_right(right.slot);
  step.set_operand(right.offset);
  return step;
}

Term OpBuilder::Apply(Code code, Term left, Term right, Width width, bool negates) {
  const bool is_at_end = left.is_at_end || right.is_at_end;
  if (code == Step::CODE_BOTH || code == Step::CODE_EITHER) {
    right.is_at_end = right.is_at_end || (is_at_end && right.is_constant());
    right = InSlot(right);
  }
  Step& step = Emit(code, left, right, is_at_end);
  step.set_bits(width.bits % 64);
  step.set_is_signed(width.is_signed);
  step.set_negates(negates);
  return ResultOf(step, is_at_end);
}

Term OpBuilder::Add(Term left, Term right) {
  if (right.is_constant()) return left.Plus(right.offset);
  return left.is_constant() ? right.Plus(left.offset) : Apply(Step::CODE_ADD, left, right);
}

Term OpBuilder::Narrow(Term term, Width width) {
  if (width.bits == 64) return term;
  if (!term.is_constant()) return Apply(Step::CODE_ADD, {}, term, width);
  const uint64_t raised = static_cast<uint64_t>(term.offset) << (64 - width.bits);
  return Term::Constant(width.is_signed ? static_cast<int64_t>(raised) >> (64 - width.bits)
                                        : raised >> (64 - width.bits));
}

Term OpBuilder::Missing(std::string_view why) {
  if (missing_.empty()) missing_ = why;
  return ResultOf(Emit(Step::CODE_MISSING, {}, {}, false), false);
}

Term OpBuilder::Below(Term value, Term limit, pb::ValueState otherwise) {
  if (value.is_constant() && limit.is_constant() &&
      static_cast<uint64_t>(value.offset) < static_cast<uint64_t>(limit.offset)) {
    return value;
  }
  const Term holds = Apply(Step::CODE_LESS, value, limit);
  Step& step = Emit(Step::CODE_CHECK, value, holds, holds.is_at_end);
  step.set_operand(otherwise);
  return ResultOf(step, holds.is_at_end);
}

Term OpBuilder::Load(Term address, Width width, bool is_stack) {
  const bool is_at_end = address.is_at_end || (reads_at_end_ && !is_stack);
  Step& step = Emit(Step::CODE_LOAD, {}, address, is_at_end);
  step.set_bits(width.bits % 64);
  step.set_is_signed(width.is_signed);
  step.set_may_fault(!is_stack);
  return ResultOf(step, is_at_end);
}

Term OpBuilder::Match(const Span& text, const std::vector<uint32_t>& pattern, bool is_comm) {
  const bool is_at_end =
      text.address.is_at_end || text.bytes.is_at_end || (reads_at_end_ && !is_comm);
  Term bytes = text.bytes;
  bytes.is_at_end = bytes.is_at_end || (is_at_end && bytes.is_constant());
  Step& step = Emit(is_comm ? Step::CODE_MATCH_COMM : Step::CODE_MATCH, text.address, InSlot(bytes),
                    is_at_end);
  step.set_operand(program_.patterns_size());
  step.set_ends_at_nul(text.ends_at_nul);
  step.set_may_fault(!is_comm);
  program_.mutable_patterns()->Add(pattern.begin(), pattern.end());
  program_.add_patterns(sym::WILDCARD_END);
  return ResultOf(step, is_at_end);
}

Term OpBuilder::Send(const Span& blob) {
  const bool is_at_end = blob.address.is_at_end || blob.bytes.is_at_end || reads_at_end_;
  Step& step = Emit(Step::CODE_SEND, blob.address, blob.bytes, is_at_end);
  step.set_ends_at_nul(blob.ends_at_nul);
  step.set_may_fault(true);
  return ResultOf(step, is_at_end);
}

Term OpBuilder::SendList(const Span& pointers, const PointerList& list) {
  const bool is_at_end =
      pointers.address.is_at_end || list.count.is_at_end || list.lengths.is_at_end || reads_at_end_;
  const Term count =
      ResultOf(Emit(Step::CODE_LENGTHS, list.lengths, list.count, is_at_end), is_at_end);
  Step& step = Emit(Step::CODE_SEND_LIST, pointers.address, count, is_at_end);
  step.set_operand(list.row_length);
  step.set_ends_at_nul(pointers.ends_at_nul);
  step.set_may_fault(true);
  return ResultOf(step, is_at_end);
}

// The step that has just computed the term, or else a new one that copies it.
Step& OpBuilder::LastStepOf(Term term) {
  Steps& steps = StepsAt(term.is_at_end);
  if (!steps.empty() && steps.rbegin()->to() == term.slot && term.offset == 0 &&
      term.slot >= Program::SLOT_TEMPORARY && term.slot < kFirstCarried) {
    return *steps.rbegin();
  }
  return Emit(Step::CODE_ADD, {}, term, term.is_at_end);
}

void OpBuilder::Require(Term condition) { LastStepOf(condition).set_is_required(true); }

void OpBuilder::Keep(Term value, uint32_t field) {
  LastStepOf(value).set_to(Program::SLOT_KEPT + field);
}

Result<sym::Program> OpBuilder::Finish(uint32_t field_count) {
  constexpr uint32_t kMaxKept = Program::SLOT_TEMPORARY - Program::SLOT_KEPT;
  constexpr uint32_t kMaxTemporaries = Program::SLOT_END - Program::SLOT_TEMPORARY;
  if (field_count + carried_ > kMaxKept) {
    return Fail("over {} values would have to be kept until the call's end. Capture fewer.",
                kMaxKept);
  }
  if (most_temporaries_ > kMaxTemporaries) {
    return Fail("an expression takes over {} steps. Simplify it, or split it at &&.",
                kMaxTemporaries);
  }
  const auto place = [&](uint32_t slot) {
    return slot < kFirstCarried ? slot : Program::SLOT_KEPT + field_count + (slot - kFirstCarried);
  };
  for (const bool is_at_end : {false, true}) {
    for (Step& step : StepsAt(is_at_end)) {
      step.set_to(place(step.to()));
      step.set_left(place(step.left()));
      step.set_right(place(step.right()));
    }
  }
  program_.set_kept_registers(field_count + carried_);
  return std::move(program_);
}

}  // namespace pmud
