#include "symbolizer/dwarf/frame_rules.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <span>

#include "symbolizer/arch/processor.h"

namespace pmud {
namespace {

using Op = sym::Operation;
using Program = google::protobuf::RepeatedPtrField<Op>;
using Expression = std::span<const Dwarf_Op>;

constexpr size_t kMaxExpressionLength = 64;

void Emit(Program& program, Op::Code code, uint64_t operand = 0, uint64_t reg = 0) {
  Op& op = *program.Add();
  op.set_code(code);
  op.set_operand(static_cast<int64_t>(operand));
  op.set_reg(reg);
}

// Folds the addition into the previous operation where that is possible.
void EmitAddition(Program& program, uint64_t amount) {
  if (!program.empty() && program.rbegin()->code() == Op::CODE_CFA) {
    Op& cfa = *program.rbegin();
    cfa.set_operand(static_cast<int64_t>(cfa.operand() + amount));
    return;
  }
  Emit(program, Op::CODE_CONSTANT, amount);
  Emit(program, Op::CODE_ADD);
}

// For the DWARF operations that have no operand.
Op::Code PlainCode(uint8_t atom) {
  switch (atom) {
    case DW_OP_call_frame_cfa:
      return Op::CODE_CFA;
    case DW_OP_deref:
      return Op::CODE_LOAD;
    case DW_OP_drop:
      return Op::CODE_DROP;
    case DW_OP_plus:
      return Op::CODE_ADD;
    case DW_OP_minus:
      return Op::CODE_SUBTRACT;
    case DW_OP_mul:
      return Op::CODE_MULTIPLY;
    case DW_OP_and:
      return Op::CODE_AND;
    case DW_OP_shl:
      return Op::CODE_SHIFT_LEFT;
    case DW_OP_ge:
      return Op::CODE_NOT_LESS;
    default:
      return Op::CODE_UNKNOWN;  // The daemon's evaluation fails, and the value is lost.
  }
}

// Whether an expression yields a register's value, or the address at which that is saved.
enum class Yields { kValue, kAddress };

Yields Translate(Expression expression, Program& program) {
  Yields yields = Yields::kAddress;
  if (expression.size() > kMaxExpressionLength) {
    Emit(program, Op::CODE_UNKNOWN);
    return yields;
  }
  for (const Dwarf_Op& op : expression) {
    if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) {
      Emit(program, Op::CODE_CONSTANT, op.atom - DW_OP_lit0);
    } else if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) {
      Emit(program, Op::CODE_CONSTANT, op.number);
    } else if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
      Emit(program, Op::CODE_REGISTER, op.number, op.atom - DW_OP_breg0);
    } else if (op.atom == DW_OP_bregx) {
      Emit(program, Op::CODE_REGISTER, op.number2, op.number);
    } else if (op.atom == DW_OP_regx) {
      Emit(program, Op::CODE_REGISTER, 0, op.number);
      yields = Yields::kValue;
    } else if (op.atom == DW_OP_plus_uconst) {
      EmitAddition(program, op.number);
    } else if (op.atom == DW_OP_stack_value) {
      yields = Yields::kValue;
    } else if (op.atom != DW_OP_nop) {
      Emit(program, PlainCode(op.atom));
    }
  }
  return yields;
}

void AddRestore(sym::Rule& rule, uint32_t reg, Expression expression) {
  Program value;
  if (Translate(expression, value) == Yields::kAddress) Emit(value, Op::CODE_LOAD);
  if (value.empty()) return;
  const bool starts_with_cfa = value[0].code() == Op::CODE_CFA && value[0].operand() == 0;
  // The caller's stack pointer is the CFA unless a rule says otherwise.
  if (starts_with_cfa && value.size() == 1 && reg == kRegisters.sp) return;
  // DWARF pushes the CFA before an expression, and most then ignore it.
  if (starts_with_cfa && value.size() == 3 && value[1].code() == Op::CODE_REGISTER &&
      value[2].code() == Op::CODE_LOAD) {
    value.erase(value.begin());
  }
  sym::Restore& restore = *rule.add_restores();
  restore.set_reg(reg);
  restore.mutable_value()->Swap(&value);
}

void AddSavedAt(sym::Rule& rule, uint32_t reg, int64_t cfa_offset) {
  sym::Restore& restore = *rule.add_restores();
  restore.set_reg(reg);
  Emit(*restore.mutable_value(), Op::CODE_CFA, cfa_offset);
  Emit(*restore.mutable_value(), Op::CODE_LOAD);
}

// The call overwrote the link register, so the value that it had in the caller is lost. A restore
// without a value says that.
void LoseLink(sym::Rule& rule) {
  if (kRegisters.link) rule.add_restores()->set_reg(*kRegisters.link);
}

// The return address is still in the link register.
void AddReturnByLink(sym::Rule& rule) {
  sym::Restore& restore = *rule.add_restores();
  restore.set_reg(kRegisters.pc);
  Emit(*restore.mutable_value(), Op::CODE_REGISTER, 0, kRegisters.link.value_or(kRegisters.count));
}

}  // namespace

sym::Rule CallRule(const FrameShape& shape) {
  sym::Rule rule;
  rule.set_kind(sym::Rule::KIND_CALL);
  Emit(*rule.mutable_cfa(), Op::CODE_REGISTER, shape.cfa_offset, shape.base);
  if (shape.return_address) {
    AddSavedAt(rule, kRegisters.pc, *shape.return_address);
  } else {
    AddReturnByLink(rule);
  }
  if (shape.frame_pointer) AddSavedAt(rule, kRegisters.fp, *shape.frame_pointer);
  LoseLink(rule);
  return rule;
}

std::optional<sym::Rule> RuleFromCfi(Dwarf_CFI* cfi, Address address) {
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(cfi, address, &found) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame(found, std::free);

  bool is_signal = false;
  const int return_column = dwarf_frame_info(found, nullptr, nullptr, &is_signal);
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (return_column < 0 || dwarf_frame_cfa(found, &ops, &count) != 0) return std::nullopt;
  sym::Rule rule;
  rule.set_kind(is_signal ? sym::Rule::KIND_SIGNAL : sym::Rule::KIND_CALL);
  Translate({ops, count}, *rule.mutable_cfa());

  for (uint32_t reg = 0; reg < kRegisters.count; ++reg) {
    std::array<Dwarf_Op, 3> storage{};
    const int column = reg == kRegisters.pc ? return_column : static_cast<int>(reg);
    if (dwarf_frame_register(found, column, storage.data(), &ops, &count) != 0) return std::nullopt;
    // With no operations, null `ops` means "unchanged", and other `ops` mean "undefined". But libdw
    // also calls a register undefined when the CFI does not mention it, and for the registers that
    // an unwinder uses, that means unchanged. So "undefined" counts only for the return address,
    // where it marks the outermost frame.
    if (reg == kRegisters.link && !is_signal) {
      LoseLink(rule);
    } else if (count > 0) {
      AddRestore(rule, reg, {ops, count});
    } else if (reg == kRegisters.pc && kRegisters.link && ops == nullptr) {
      AddReturnByLink(rule);
    } else if (reg == kRegisters.pc) {
      rule.Clear();
      rule.set_kind(ops == nullptr ? sym::Rule::KIND_NONE : sym::Rule::KIND_OUTERMOST);
    }
  }
  return rule;
}

std::optional<CfaRule> CfaOf(const sym::Rule& rule) {
  if (rule.cfa_size() != 1 || rule.cfa(0).code() != Op::CODE_REGISTER) return std::nullopt;
  return CfaRule{rule.cfa(0).reg(), rule.cfa(0).operand()};
}

bool HasFrame(const sym::Rule& rule) {
  return rule.kind() == sym::Rule::KIND_CALL &&
         CfaOf(rule) != CfaRule{kRegisters.sp, kReturnAddressBytes};
}

std::optional<sym::Rule> RuleFromGo(const GoTable& table, Address address) {
  const std::optional<GoTable::Frame> frame = table.FrameAt(address);
  if (!frame) return std::nullopt;
  sym::Rule rule;
  if (frame->is_outermost) {
    rule.set_kind(sym::Rule::KIND_OUTERMOST);
  } else if (frame->bytes) {
    rule = CallRule(PlainFrame(*frame->bytes));
  }
  return rule;
}

// The address is that of one of the code's two instructions or, if it stands for a return address,
// that of the byte before them.
std::optional<sym::Rule> RuleOfSignalReturn(const ElfFile& file, Address address) {
  for (const Address start : {address + 1, address, address - kSignalReturnSetupBytes}) {
    const std::vector<int64_t> offsets = SignalRegistersAt(file.CodeAt(start));
    if (offsets.empty()) continue;
    sym::Rule rule;
    rule.set_kind(sym::Rule::KIND_SIGNAL);
    Emit(*rule.mutable_cfa(), Op::CODE_REGISTER, offsets[kRegisters.sp], kRegisters.sp);
    // With the interrupted stack pointer as its CFA, the rule is one that an engine can follow. But
    // an engine could not restore a link register.
    if (!kRegisters.link) Emit(*rule.mutable_cfa(), Op::CODE_LOAD);
    for (uint32_t reg = 0; reg < kRegisters.count; ++reg) {
      sym::Restore& restore = *rule.add_restores();
      restore.set_reg(reg);
      Emit(*restore.mutable_value(), Op::CODE_REGISTER, offsets[reg], kRegisters.sp);
      Emit(*restore.mutable_value(), Op::CODE_LOAD);
    }
    return rule;
  }
  return std::nullopt;
}

}  // namespace pmud
