#include "daemon/stacks/stack_walk.h"

#include <algorithm>
#include <utility>

namespace pmud {
namespace {

using Op = sym::Operation;
using RuleProgram = google::protobuf::RepeatedPtrField<Op>;

// The kernel and the protocols number these alike, so they are converted by a cast.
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

bool HasCodes(const RuleProgram& program, std::initializer_list<Op::Code> codes) {
  return std::equal(program.begin(), program.end(), codes.begin(), codes.end(),
                    [](const Op& op, Op::Code code) { return op.code() == code; });
}

std::optional<uint64_t> PlusOperand(std::optional<uint64_t> base, const Op& op) {
  if (!base) return std::nullopt;
  return *base + op.operand();
}

// The only kind of address that the kernel's walker can compute.
struct KernelAddress {
  uint8_t base = PMUD_BASE_NONE;
  int32_t offset = 0;
};

std::optional<KernelAddress> ToKernelAddress(const Op& op) {
  if (!std::in_range<int32_t>(op.operand())) return std::nullopt;
  const auto offset = static_cast<int32_t>(op.operand());
  if (op.code() == Op::CODE_CFA) return KernelAddress{PMUD_BASE_CFA, offset};
  if (op.code() != Op::CODE_REGISTER) return std::nullopt;
  if (op.reg() == PMUD_REG_SP) return KernelAddress{PMUD_BASE_SP, offset};
  if (op.reg() == PMUD_REG_FP) return KernelAddress{PMUD_BASE_FP, offset};
  return std::nullopt;
}

// If all that the program does is to load a word from such an address, returns the address.
std::optional<KernelAddress> ToKernelLoad(const RuleProgram& program) {
  if (program.size() != 2 || program[1].code() != Op::CODE_LOAD) return std::nullopt;
  return ToKernelAddress(program[0]);
}

// The kernel knows three forms of CFA: register + offset, the word at that address, and that word
// plus a constant. Returns false for any other.
bool SetKernelCfa(const RuleProgram& cfa, pmud_rule& out) {
  const bool is_plain = HasCodes(cfa, {Op::CODE_REGISTER});
  const bool is_loaded = HasCodes(cfa, {Op::CODE_REGISTER, Op::CODE_LOAD});
  const bool is_loaded_with_addend =
      HasCodes(cfa, {Op::CODE_REGISTER, Op::CODE_LOAD, Op::CODE_CONSTANT, Op::CODE_ADD}) &&
      std::in_range<int16_t>(cfa[2].operand());
  if (!is_plain && !is_loaded && !is_loaded_with_addend) return false;
  const std::optional<KernelAddress> address = ToKernelAddress(cfa[0]);
  if (!address) return false;

  out.cfa_base = address->base;
  out.cfa_offset = address->offset;
  out.cfa_is_loaded = is_plain ? 0 : 1;
  if (is_loaded_with_addend) out.cfa_addend = static_cast<int16_t>(cfa[2].operand());
  return true;
}

bool IsLinkRegister(const RuleProgram& program) {
  return PMUD_HAS_LINK != 0 && HasCodes(program, {Op::CODE_REGISTER}) &&
         program[0].reg() == PMUD_REG_LINK && program[0].operand() == 0;
}

// Returns false if the kernel's walker needs this register and cannot restore it. The CFA must have
// been set.
bool SetKernelRestore(const sym::Restore& restore, pmud_rule& out) {
  const std::optional<KernelAddress> load = ToKernelLoad(restore.value());
  switch (restore.reg()) {
    case PMUD_REG_PC:
      if (IsLinkRegister(restore.value())) {
        out.pc_base = PMUD_BASE_LINK;
        return true;
      }
      if (!load) return false;
      out.pc_base = load->base;
      out.pc_offset = load->offset;
      return true;
    case PMUD_REG_FP:
      if (!load) return false;
      out.fp_base = load->base;
      out.fp_offset = load->offset;
      return true;
    case PMUD_REG_SP:
      // The walker always takes the CFA as the caller's stack pointer. A signal frame's rule
      // restores that register explicitly, but from the word where it also finds the CFA.
      return load && out.cfa_is_loaded != 0 && out.cfa_addend == 0 && load->base == out.cfa_base &&
             load->offset == out.cfa_offset;
    default:
      // Other registers can be left out, because no rule that the kernel gets refers to them.
      return true;
  }
}

void AppendOp(RuleProgram& program, Op::Code code, int64_t operand = 0, uint32_t reg = 0) {
  Op& op = *program.Add();
  op.set_code(code);
  op.set_operand(operand);
  op.set_reg(reg);
}

void AddSavedRegister(sym::Rule& rule, uint32_t reg, int64_t offset_from_cfa) {
  sym::Restore& restore = *rule.add_restores();
  restore.set_reg(reg);
  AppendOp(*restore.mutable_value(), Op::CODE_CFA, offset_from_cfa);
  AppendOp(*restore.mutable_value(), Op::CODE_LOAD);
}

// The frame pointer points at the caller's saved one, and the return address is in the next word.
sym::Rule MakeFramePointerRule() {
  sym::Rule rule;
  rule.set_kind(sym::Rule::KIND_CALL);
  AppendOp(*rule.mutable_cfa(), Op::CODE_REGISTER, 16, PMUD_REG_FP);
  AddSavedRegister(rule, PMUD_REG_PC, -8);
  AddSavedRegister(rule, PMUD_REG_FP, -16);
  return rule;
}

}  // namespace

StackWalk::StackWalk(const StackCopy& copy, sym::CodePoint::Kind first_kind)
    : copy_(copy), pc_(copy.registers()[PMUD_REG_PC]), pc_kind_(first_kind) {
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
  const bool is_saved_in_frame = program.size() == 2 && program[0].code() == Op::CODE_CFA &&
                                 program[1].code() == Op::CODE_LOAD;
  if (cfa && is_saved_in_frame) return {Register::State::kSaved, *cfa + program[0].operand()};
  return KnownOrLost(Evaluate(program, cfa));
}

StackWalk::Register StackWalk::KnownOrLost(std::optional<uint64_t> value) {
  if (!value) return {Register::State::kLost, 0};
  return {Register::State::kKnown, *value};
}

std::optional<uint64_t> StackWalk::Evaluate(const Program& program, std::optional<uint64_t> cfa) {
  auto& stack = operands_;
  size_t depth = 0;
  for (const Op& op : program) {
    std::optional<uint64_t> value;
    if (op.code() == Op::CODE_CONSTANT) {
      value = op.operand();
    } else if (op.code() == Op::CODE_CFA) {
      value = PlusOperand(cfa, op);
    } else if (op.code() == Op::CODE_REGISTER) {
      value = PlusOperand(ValueOf(op.reg()), op);
    } else if (depth >= 1 && op.code() == Op::CODE_DROP) {
      --depth;
      continue;
    } else if (depth >= 1 && op.code() == Op::CODE_LOAD) {
      --depth;
      value = Load(stack[depth]);
    } else if (depth >= 2) {
      depth -= 2;
      value = Combine(op.code(), stack[depth], stack[depth + 1]);
    }
    if (!value || depth == stack.size()) return std::nullopt;
    stack[depth] = *value;
    ++depth;
  }
  if (depth == 0) return std::nullopt;
  return stack[depth - 1];
}

void StackWalk::RestoreCallersRegisters(const sym::Rule& rule) {
  const std::optional<uint64_t> cfa = Evaluate(rule.cfa(), std::nullopt);
  // Every program reads this frame's registers, so none may change until all have been run.
  const int count = std::min<int>(rule.restores_size(), restored_.size());
  for (int i = 0; i < count; ++i) restored_[i] = Restore(rule.restores(i).value(), cfa);

  // Unless the rule restores them, the stack pointer is the CFA and the return address is lost.
  registers_[PMUD_REG_SP] = KnownOrLost(cfa);
  registers_[PMUD_REG_PC] = KnownOrLost(std::nullopt);
  for (int i = 0; i < count; ++i) {
    const uint32_t reg = rule.restores(i).reg();
    if (reg < registers_.size()) registers_[reg] = restored_[i];
  }
}

std::optional<pb::StackEnd> StackWalk::Step(const sym::Rule& rule, bool is_last) {
  if (rule.kind() == sym::Rule::KIND_OUTERMOST) return pb::STACK_END_COMPLETE;
  if (rule.kind() == sym::Rule::KIND_NONE) return pb::STACK_END_NO_RULE;
  if (is_last) return pb::STACK_END_MAX_STACK;

  RestoreCallersRegisters(rule);
  const std::optional<uint64_t> pc = ValueOf(PMUD_REG_PC);
  if (!pc) return load_failed_ ? pb::STACK_END_NOT_COPIED : pb::STACK_END_NO_RULE;
  pc_ = *pc & pmud_address_mask();
  pc_kind_ = rule.kind() == sym::Rule::KIND_SIGNAL ? sym::CodePoint::KIND_INTERRUPTED
                                                   : sym::CodePoint::KIND_RETURN_ADDRESS;
  // Some runtimes mark the outermost frame with a return address of 0, and not with a rule.
  if (pc_ == 0) return pb::STACK_END_COMPLETE;
  return std::nullopt;
}

std::optional<pmud_rule> ToKernelRule(const sym::Rule& rule) {
  pmud_rule out{.kind = static_cast<uint8_t>(rule.kind())};
  if (rule.kind() == sym::Rule::KIND_NONE || rule.kind() == sym::Rule::KIND_OUTERMOST) return out;
  if (!sym::Rule::Kind_IsValid(rule.kind())) return std::nullopt;
  if (!SetKernelCfa(rule.cfa(), out)) return std::nullopt;
  for (const sym::Restore& restore : rule.restores()) {
    if (!SetKernelRestore(restore, out)) return std::nullopt;
  }
  if (out.pc_base == PMUD_BASE_NONE) return std::nullopt;
  return out;
}

const sym::Rule& FramePointerRule() {
  static const sym::Rule rule = MakeFramePointerRule();
  return rule;
}

}  // namespace pmud
