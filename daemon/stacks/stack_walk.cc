#include "daemon/stacks/stack_walk.h"

#include <algorithm>
#include <utility>

namespace pmud {
namespace {

using Op = sym::Operation;
using Program = google::protobuf::RepeatedPtrField<Op>;

static_assert(int{PMUD_STACK_COMPLETE} == pb::STACK_END_COMPLETE &&
              int{PMUD_STACK_MAX_STACK} == pb::STACK_END_MAX_STACK &&
              int{PMUD_STACK_NO_RULE} == pb::STACK_END_NO_RULE);
static_assert(int{PMUD_PC_RETURN_ADDRESS} == sym::CodePoint::KIND_RETURN_ADDRESS &&
              int{PMUD_PC_INTERRUPTED} == sym::CodePoint::KIND_INTERRUPTED &&
              int{PMUD_PC_PROBE_SITE} == sym::CodePoint::KIND_PROBE_SITE);
static_assert(int{PMUD_RULE_NONE} == sym::Rule::KIND_NONE &&
              int{PMUD_RULE_CALL} == sym::Rule::KIND_CALL &&
              int{PMUD_RULE_SIGNAL} == sym::Rule::KIND_SIGNAL &&
              int{PMUD_RULE_OUTERMOST} == sym::Rule::KIND_OUTERMOST);

std::optional<uint64_t> Combine(Op::Code code, uint64_t left, uint64_t right) {
  switch (code) {
    case Op::CODE_ADD:
      return left + right;
    case Op::CODE_SUBTRACT:
      return left - right;
    case Op::CODE_MULTIPLY:
      return left * right;
    case Op::CODE_AND:
      return left & right;
    case Op::CODE_SHIFT_LEFT:
      return right < 64 ? left << right : 0;
    case Op::CODE_NOT_LESS:
      return static_cast<int64_t>(left) >= static_cast<int64_t>(right) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

bool HasCodes(const Program& program, std::initializer_list<Op::Code> codes) {
  return std::equal(program.begin(), program.end(), codes.begin(), codes.end(),
                    [](const Op& op, Op::Code code) { return op.code() == code; });
}

bool ToKernelAddress(const Op& op, uint8_t& base, int32_t& offset) {
  base = PMUD_BASE_NONE;
  if (op.code() == Op::CODE_CFA) base = PMUD_BASE_CFA;
  if (op.code() == Op::CODE_REGISTER && op.reg() == PMUD_REG_SP) base = PMUD_BASE_SP;
  if (op.code() == Op::CODE_REGISTER && op.reg() == PMUD_REG_FP) base = PMUD_BASE_FP;
  offset = static_cast<int32_t>(op.operand());
  return base != PMUD_BASE_NONE && std::in_range<int32_t>(op.operand());
}

bool ToKernelLoad(const Program& program, uint8_t& base, int32_t& offset) {
  return program.size() == 2 && program[1].code() == Op::CODE_LOAD &&
         ToKernelAddress(program[0], base, offset);
}

bool ToKernelCfa(const Program& cfa, pmud_rule& out) {
  if (HasCodes(cfa, {Op::CODE_REGISTER, Op::CODE_LOAD, Op::CODE_CONSTANT, Op::CODE_ADD}) &&
      std::in_range<int16_t>(cfa[2].operand())) {
    out.cfa_addend = static_cast<int16_t>(cfa[2].operand());
  } else if (!HasCodes(cfa, {Op::CODE_REGISTER}) &&
             !HasCodes(cfa, {Op::CODE_REGISTER, Op::CODE_LOAD})) {
    return false;
  }
  out.cfa_is_loaded = cfa.size() > 1 ? 1 : 0;
  return ToKernelAddress(cfa[0], out.cfa_base, out.cfa_offset);
}

// A signal frame restores the stack pointer from where it also finds the CFA.
bool RestoresCfa(const Program& program, const pmud_rule& rule) {
  uint8_t base = 0;
  int32_t offset = 0;
  return ToKernelLoad(program, base, offset) && rule.cfa_is_loaded != 0 && rule.cfa_addend == 0 &&
         base == rule.cfa_base && offset == rule.cfa_offset;
}

void Append(Program& program, Op::Code code, int64_t operand = 0, uint32_t reg = 0) {
  Op& op = *program.Add();
  op.set_code(code);
  op.set_operand(operand);
  op.set_reg(reg);
}

}  // namespace

StackWalk::StackWalk(const StackCopy& copy) : copy_(copy), pc_(copy.registers()[PMUD_REG_PC]) {
  for (size_t reg = 0; reg < registers_.size(); ++reg)
    registers_[reg] = {Register::State::kKnown, copy.registers()[reg]};
}

std::optional<uint64_t> StackWalk::Load(uint64_t address) {
  const std::optional<uint64_t> word = copy_.LoadWord(address);
  if (!word) load_failed_ = true;
  return word;
}

std::optional<uint64_t> StackWalk::ValueOf(uint32_t reg) {
  if (reg >= registers_.size() || registers_[reg].state == Register::State::kLost)
    return std::nullopt;
  const auto& [state, value_or_address] = registers_[reg];
  return state == Register::State::kSaved ? Load(value_or_address) : value_or_address;
}

StackWalk::Register StackWalk::Restore(const Program& program, std::optional<uint64_t> cfa) {
  if (cfa && program.size() == 2 && program[0].code() == Op::CODE_CFA &&
      program[1].code() == Op::CODE_LOAD) {
    return {Register::State::kSaved, *cfa + program[0].operand()};
  }
  const std::optional<uint64_t> value = Evaluate(program, cfa);
  return {value ? Register::State::kKnown : Register::State::kLost, value.value_or(0)};
}

std::optional<uint64_t> StackWalk::Evaluate(const Program& program, std::optional<uint64_t> cfa) {
  auto& stack = operands_;
  size_t depth = 0;
  for (const Op& op : program) {
    std::optional<uint64_t> value;
    const auto plus_operand = [&op](std::optional<uint64_t> base) {
      return base ? std::optional(*base + op.operand()) : base;
    };
    if (op.code() == Op::CODE_CONSTANT) {
      value = op.operand();
    } else if (op.code() == Op::CODE_CFA) {
      value = plus_operand(cfa);
    } else if (op.code() == Op::CODE_REGISTER) {
      value = plus_operand(ValueOf(op.reg()));
    } else if (depth >= 1 && op.code() == Op::CODE_DROP) {
      --depth;
      continue;
    } else if (depth >= 1 && op.code() == Op::CODE_LOAD) {
      value = Load(stack[--depth]);
    } else if (depth >= 2) {
      depth -= 2;
      value = Combine(op.code(), stack[depth], stack[depth + 1]);
    }
    if (!value || depth == stack.size()) return std::nullopt;
    stack[depth++] = *value;
  }
  return depth > 0 ? std::optional(stack[depth - 1]) : std::nullopt;
}

std::optional<pb::StackEnd> StackWalk::Step(const sym::Rule& rule, bool is_last) {
  if (rule.kind() == sym::Rule::KIND_OUTERMOST) return pb::STACK_END_COMPLETE;
  if (rule.kind() == sym::Rule::KIND_NONE) return pb::STACK_END_NO_RULE;
  if (is_last) return pb::STACK_END_MAX_STACK;

  const std::optional<uint64_t> cfa = Evaluate(rule.cfa(), std::nullopt);
  // Every rule is about this frame's registers, so none changes until all are worked out.
  const int count = std::min<int>(rule.restores_size(), restored_.size());
  for (int i = 0; i < count; ++i) restored_[i] = Restore(rule.restores(i).value(), cfa);
  registers_[PMUD_REG_SP] = {cfa ? Register::State::kKnown : Register::State::kLost,
                             cfa.value_or(0)};
  registers_[PMUD_REG_PC] = {};
  for (int i = 0; i < count; ++i) {
    if (const uint32_t reg = rule.restores(i).reg(); reg < registers_.size())
      registers_[reg] = restored_[i];
  }

  const std::optional<uint64_t> pc = ValueOf(PMUD_REG_PC);
  if (!pc) return load_failed_ ? pb::STACK_END_NOT_COPIED : pb::STACK_END_NO_RULE;
  pc_ = *pc & pmud_address_mask();
  pc_kind_ = rule.kind() == sym::Rule::KIND_SIGNAL ? sym::CodePoint::KIND_INTERRUPTED
                                                   : sym::CodePoint::KIND_RETURN_ADDRESS;
  // The other way in which a runtime marks the outermost frame.
  if (pc_ == 0) return pb::STACK_END_COMPLETE;
  return std::nullopt;
}

std::optional<pmud_rule> ToKernelRule(const sym::Rule& rule) {
  pmud_rule out{.kind = static_cast<uint8_t>(rule.kind())};
  if (rule.kind() == sym::Rule::KIND_NONE || rule.kind() == sym::Rule::KIND_OUTERMOST) return out;
  if (!sym::Rule::Kind_IsValid(rule.kind()) || !ToKernelCfa(rule.cfa(), out)) return std::nullopt;

  // Other registers can be left out, because no rule that the kernel gets refers to them.
  for (const sym::Restore& restore : rule.restores()) {
    const Program& value = restore.value();
    if (restore.reg() == PMUD_REG_PC && HasCodes(value, {Op::CODE_REGISTER}) &&
        value[0].reg() == PMUD_REG_LINK && value[0].operand() == 0 && PMUD_HAS_LINK != 0) {
      out.pc_base = PMUD_BASE_LINK;
    } else if ((restore.reg() == PMUD_REG_PC && !ToKernelLoad(value, out.pc_base, out.pc_offset)) ||
               (restore.reg() == PMUD_REG_FP && !ToKernelLoad(value, out.fp_base, out.fp_offset)) ||
               (restore.reg() == PMUD_REG_SP && !RestoresCfa(value, out))) {
      return std::nullopt;
    }
  }
  if (out.pc_base == PMUD_BASE_NONE) return std::nullopt;
  return out;
}

const sym::Rule& FramePointerRule() {
  static const sym::Rule rule = [] {
    sym::Rule made;
    made.set_kind(sym::Rule::KIND_CALL);
    Append(*made.mutable_cfa(), Op::CODE_REGISTER, 16, PMUD_REG_FP);
    for (const auto& [reg, offset] : {std::pair(PMUD_REG_PC, -8), std::pair(PMUD_REG_FP, -16)}) {
      sym::Restore& restore = *made.add_restores();
      restore.set_reg(reg);
      Append(*restore.mutable_value(), Op::CODE_CFA, offset);
      Append(*restore.mutable_value(), Op::CODE_LOAD);
    }
    return made;
  }();
  return rule;
}

}  // namespace pmud
