#include "symbolizer/values/locations/locations.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>

#include "symbolizer/arch/effects.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/locations/thread_locals.h"

namespace pmud {
namespace {

using DwarfOperations = std::span<Dwarf_Op>;

constexpr std::string_view kTooComplex =
    "its debug info describes it in a way that pmud cannot follow";
constexpr std::string_view kNotYetStored =
    "at the entry it is not yet where its debug info says. Probe a line of the function";
constexpr size_t kMaxDwarfOperations = 64;
constexpr uint64_t kMaxSpilledBytes = 1024;

// A value on the stack of DWARF's expression machine.
struct StackValue {
  Term term;
  // The term is a constant offset from the canonical frame address (CFA).
  bool is_in_frame = false;
};

// Returns nothing unless the operation is a binary operator that pmud can compute.
std::optional<pmud_code> CodeOfOperator(uint8_t atom) {
  switch (atom) {
    case DW_OP_plus:
      return PMUD_CODE_ADD;
    case DW_OP_minus:
      return PMUD_CODE_SUBTRACT;
    case DW_OP_mul:
      return PMUD_CODE_MULTIPLY;
    case DW_OP_and:
      return PMUD_CODE_AND;
    case DW_OP_or:
      return PMUD_CODE_OR;
    case DW_OP_xor:
      return PMUD_CODE_XOR;
    case DW_OP_shl:
      return PMUD_CODE_SHIFT_LEFT;
    case DW_OP_shr:
    case DW_OP_shra:
      return PMUD_CODE_SHIFT_RIGHT;
    default:
      return std::nullopt;
  }
}

// Returns how many bytes the operation loads, or nothing if it is not a load.
std::optional<uint32_t> BytesLoadedBy(const Dwarf_Op& operation) {
  if (operation.atom == DW_OP_deref) return sizeof(Address);
  const bool has_valid_size = operation.number >= 1 && operation.number <= sizeof(Address);
  if (operation.atom == DW_OP_deref_size && has_valid_size) return operation.number;
  return std::nullopt;
}

std::optional<uint32_t> RegisterOf(const Dwarf_Op& operation) {
  if (operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31)
    return operation.atom - DW_OP_reg0;
  return operation.atom == DW_OP_regx ? std::optional<uint32_t>(operation.number) : std::nullopt;
}

// Such an operation follows a constant, which is the variable's offset in its file's storage.
bool IsThreadLocal(const Dwarf_Op& operation) {
  return operation.atom == DW_OP_form_tls_address || operation.atom == DW_OP_GNU_push_tls_address;
}

// The block holds the variable's constant value.
Storage StorageOfBlock(const Dwarf_Block& block) {
  Storage storage;
  for (size_t at = 0; at < std::min<size_t>(block.length, kMaxSpilledBytes);
       at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, block.data + at, std::min<size_t>(sizeof word, block.length - at));
    storage.Append(Storage::Holding(Term::Constant(word)), sizeof word);
  }
  return storage;
}

class Locator {
 public:
  Locator(const ValueSite& site, const Convention& convention, OpBuilder& ops)
      : site_(site),
        convention_(convention),
        ops_(ops),
        pc_(site.is_entry ? site.function.start : site.address) {}

  Storage Locate(Dwarf_Die& variable, uint64_t bytes) {
    if (dwarf_attr(&variable, DW_AT_location, &attribute_) == nullptr) return Constant(variable);
    const std::optional<DwarfOperations> operations = FindLocationAtPc();
    if (!operations) return Storage::Nowhere(kOptimisedOut);
    if (operations->size() > kMaxDwarfOperations) return Storage::Nowhere(kTooComplex);
    if (operations->size() == 2 && IsThreadLocal(operations->back()))
      return LocateThreadLocal(site_, operations->front().number, ops_);

    // A variable that is split up has a location for each part, followed by a DW_OP_piece.
    Storage storage;
    for (DwarfOperations rest = *operations; !rest.empty();) {
      const auto piece = std::ranges::find(rest, DW_OP_piece, &Dwarf_Op::atom);
      if (piece == rest.end()) {
        const bool is_whole = rest.size() == operations->size();
        return is_whole ? LocatePart(rest, bytes) : Storage::Nowhere(kTooComplex);
      }
      const uint64_t part_bytes = piece->number;
      storage.Append(LocatePart({rest.begin(), piece}, part_bytes), part_bytes);
      rest = {piece + 1, rest.end()};
    }
    return storage;
  }

 private:
  // Also sets holds_everywhere_.
  std::optional<DwarfOperations> FindLocationAtPc() {
    Dwarf_Op* first = nullptr;
    size_t count = 0;
    holds_everywhere_ = dwarf_getlocation(&attribute_, &first, &count) == 0;
    if (holds_everywhere_) return DwarfOperations(first, count);
    if (dwarf_getlocation_addr(&attribute_, pc_, &first, &count, 1) == 1)
      return DwarfOperations(first, count);
    const std::optional<DwarfOperations> later = FindLaterSpill();
    holds_everywhere_ = later.has_value();
    return later;
  }

  // Unoptimised code may describe a parameter only from the point at which it has been stored in
  // the frame. That location can be traced back to the entry.
  std::optional<DwarfOperations> FindLaterSpill() {
    if (!site_.is_entry) return std::nullopt;
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    Dwarf_Op* first = nullptr;
    size_t count = 0;
    const ptrdiff_t next = dwarf_getlocations(&attribute_, 0, &base, &start, &end, &first, &count);
    if (next <= 0 || count == 0) return std::nullopt;
    const bool is_in_frame = first[0].atom == DW_OP_breg0 + kRegisters.fp &&
                             site_.cfa_at(start).value_or(CfaRule()).reg == kRegisters.fp;
    if (is_in_frame || IsUnchangedPointer({first, count}, start))
      return DwarfOperations(first, count);

    // LLVM describes a parameter that is passed by its address through the place in the frame where
    // it stores that. A register may have the address for a while before.
    const bool is_pointer = count == 1 && first[0].number == 0 && first[0].atom >= DW_OP_breg0 &&
                            first[0].atom <= DW_OP_breg31;
    if (is_pointer &&
        dwarf_getlocations(&attribute_, next, &base, &start, &end, &first, &count) <= 0)
      return std::nullopt;
    if (count != 2 || first[1].atom != DW_OP_deref || site_.is_go) return std::nullopt;
    if (first[0].atom != DW_OP_breg0 + kRegisters.sp &&
        first[0].atom != DW_OP_breg0 + kRegisters.fp)
      return std::nullopt;
    return DwarfOperations(first, count);
  }

  // Unoptimised LLVM describes a parameter that is passed by its address only from a few
  // instructions into the function. That holds at the entry too, if those leave the register alone.
  bool IsUnchangedPointer(DwarfOperations location, Address start) const {
    const uint32_t reg = location[0].atom - DW_OP_breg0;
    if (location.size() != 1 || std::ranges::count(convention_.registers, reg) == 0) return false;
    if (IsBuiltByGcc(site_.scopes.front()) || site_.is_go) return false;
    Address at = pc_;
    while (at < start) {
      const std::optional<Effects> effects = EffectsOf(site_.file.CodeAt(at), at);
      if (!effects || std::ranges::count(effects->changed, reg) > 0) return false;
      const auto writes_elsewhere = [](const Effects::Access& access) {
        return access.writes && access.base != Effects::Access::Base::kStack;
      };
      if (std::ranges::any_of(effects->accesses, writes_elsewhere)) return false;
      at = effects->end;
    }
    return at == start;
  }

  // Returns nothing unless the operation converts to an integer. With no type, that has 64 bits.
  std::optional<Width> WidthOfConversion(Dwarf_Op& operation) {
    Dwarf_Die type;
    if (operation.atom != DW_OP_convert && operation.atom != DW_OP_GNU_convert) return std::nullopt;
    if (operation.number == 0) return Width();
    if (dwarf_getlocation_die(&attribute_, &operation, &type) != 0) return std::nullopt;
    const Dwarf_Word encoding = NumberOf(type, DW_AT_encoding).value_or(0);
    uint64_t bits =
        NumberOf(type, DW_AT_bit_size).value_or(8 * NumberOf(type, DW_AT_byte_size).value_or(0));
    // This is LLVM's bool, for which it gives no size in bits.
    if (TextOf(type, DW_AT_name).ends_with("signed_1")) bits = 1;
    if (bits == 0 || bits > 64 || (encoding != DW_ATE_signed && encoding != DW_ATE_unsigned))
      return std::nullopt;
    return Width{static_cast<uint32_t>(bits), encoding == DW_ATE_signed};
  }

  Storage Constant(Dwarf_Die& variable) {
    Dwarf_Block block;
    if (const auto number = NumberOf(variable, DW_AT_const_value))
      return Storage::Holding(Term::Constant(*number));
    if (dwarf_formblock(dwarf_attr_integrate(&variable, DW_AT_const_value, &attribute_), &block) ==
        0)
      return StorageOfBlock(block);
    return Storage::Nowhere(kOptimisedOut);
  }

  Storage LocatePart(DwarfOperations operations, uint64_t bytes) {
    Dwarf_Block block;
    if (operations.empty()) return Storage::Nowhere(kOptimisedOut);
    if (operations.size() == 1 &&
        dwarf_getlocation_implicit_value(&attribute_, operations.data(), &block) == 0)
      return StorageOfBlock(block);
    const std::optional<uint32_t> reg =
        operations.size() == 1 ? RegisterOf(operations[0]) : std::nullopt;
    if (reg && *reg - kRegisters.first_vector < kRegisters.vector_count) {
      const uint32_t number = *reg - kRegisters.first_vector;
      const bool is_set_later =
          site_.is_entry && holds_everywhere_ && number >= kVectorArgumentRegisters;
      return is_set_later ? Storage::Nowhere(kNotYetStored) : Storage::InVectorRegister(number);
    }
    if (reg) {
      const Result<StackValue> value = Register(*reg, holds_everywhere_);
      if (!value.ok()) return Storage::Nowhere(value.error().message);
      return Storage::Holding(ToTerm(*value));
    }
    // The expression yields the variable's address, unless it ends by saying that it is the value.
    const bool is_value = operations.back().atom == DW_OP_stack_value;
    if (is_value) operations = operations.first(operations.size() - 1);
    const Result<StackValue> result = Evaluate(operations);
    if (!result.ok()) return Storage::Nowhere(result.error().message);
    return is_value ? Storage::Holding(ToTerm(*result)) : StorageAt(*result, bytes);
  }

  Result<StackValue> Cfa() const {
    if (site_.is_entry) return StackValue{.is_in_frame = true};
    const std::optional<CfaRule> rule = site_.cfa_at(pc_);
    if (!rule || rule->reg >= kRegisters.pc)
      return Fail("the function's frame has no unwind information");
    return StackValue{{rule->reg, rule->offset}};
  }

  Term ToTerm(const StackValue& entry) const {
    if (!entry.is_in_frame) return entry.term;
    return {kRegisters.sp, site_.stack_growth + kReturnAddressBytes + entry.term.offset};
  }

  // Returns what the frame's base register will hold once the prologue has run.
  Result<StackValue> BaseAfterPrologue(uint32_t reg) const {
    Dwarf_Die function = site_.scopes.front();
    Dwarf_Addr* ends = nullptr;
    const int count = dwarf_entry_breakpoints(&function, &ends);
    const std::unique_ptr<Dwarf_Addr, decltype(&std::free)> owner(ends, std::free);
    std::optional<CfaRule> rule = count > 0 ? site_.cfa_at(ends[0]) : std::nullopt;
    // On arm64, Clang addresses a frame from both sp and fp, but an unwind rule names only one.
    if (rule && rule->reg != reg && kRegisters.link) {
      if (const auto shape = FrameShapeAt(site_.file.CodeAt(pc_), ends[0] - pc_))
        rule = {shape->base, shape->cfa_offset};
    }
    if (!rule || rule->reg != reg ||
        (rule->offset == kReturnAddressBytes && MakesFrameLater(*rule))) {
      return Error{std::string(kNotYetStored)};
    }
    return StackValue{Term::Constant(-rule->offset), true};
  }

  // Whether the CFA's rule changes anywhere in the function, as it does with shrink-wrapping.
  bool MakesFrameLater(CfaRule at_entry) const {
    for (Address at = site_.function.start; at < site_.function.end;) {
      const std::optional<Instruction> instruction = DecodeFlow(site_.file.CodeAt(at), at);
      if (!instruction || site_.cfa_at(at) != at_entry) return true;
      at = instruction->end;
    }
    return false;
  }

  // `after_prologue` is set for a location that is meant for the function's body as a whole. At the
  // entry, such a location holds only for the registers in which arguments arrive.
  Result<StackValue> Register(uint32_t reg, bool after_prologue) const {
    if (reg >= kRegisters.count) return Error{"it is in a register that pmud cannot read"};
    if (!site_.is_entry || std::ranges::count(convention_.registers, reg) > 0)
      return StackValue{{reg}};
    if (after_prologue && (reg == kRegisters.sp || reg == kRegisters.fp))
      return BaseAfterPrologue(reg);
    if (reg == kRegisters.sp) return StackValue{Term::Constant(-kReturnAddressBytes), true};
    if (after_prologue || site_.address != pc_) return Error{std::string(kNotYetStored)};
    return StackValue{{reg}};
  }

  Result<StackValue> FrameBase() const {
    Dwarf_Die function = site_.scopes.front();
    Dwarf_Attribute attribute;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    Dwarf_Attribute* frame_base = dwarf_attr(&function, DW_AT_frame_base, &attribute);
    if (dwarf_getlocation(frame_base, &operations, &count) == 0 && count == 1) {
      if (operations[0].atom == DW_OP_call_frame_cfa) return Cfa();
      if (const std::optional<uint32_t> reg = RegisterOf(operations[0]))
        return Register(*reg, /*after_prologue=*/true);
    }
    return Error{std::string(kTooComplex)};
  }

  Storage StorageAt(const StackValue& address, uint64_t bytes) const {
    if (!address.is_in_frame) {
      if (address.term.reg == kRegisters.sp) return Storage::OnStack(address.term);
      return Storage::InMemory(address.term);
    }
    // The caller has already stored the arguments that are on the stack.
    if (address.term.offset >= convention_.home_bytes) return Storage::OnStack(ToTerm(address));
    return BeforeSpills(address.term.offset, bytes);
  }

  // The prologue has yet to store these bytes of the frame. This finds where it will take them
  // from.
  Storage BeforeSpills(int64_t cfa_offset, uint64_t bytes) const {
    const std::vector<Spill> spills = FindSpills(site_.file.CodeIn({pc_, site_.function.end}));
    Storage storage;
    const int64_t end = cfa_offset + static_cast<int64_t>(std::min(bytes, kMaxSpilledBytes));
    for (int64_t at = cfa_offset; at < end;) {
      const auto found = std::ranges::find_if(spills, [at](const Spill& spill) {
        return at >= spill.cfa_offset && at < spill.cfa_offset + spill.bytes;
      });
      // A byte that nothing stores counts as a spill from an unknown source.
      const Spill spill = found == spills.end() ? Spill{at, 1} : *found;
      const int64_t spill_end = spill.cfa_offset + spill.bytes;
      storage.Append(SourceOf(spill).From(at - spill.cfa_offset), spill_end - at);
      at = spill_end;
    }
    return storage;
  }

  Storage SourceOf(const Spill& spill) const {
    if (spill.source == Spill::Source::kRegister && !site_.is_go)
      return Storage::Holding({static_cast<uint32_t>(spill.origin)});
    // What the prologue loads from the home area of the argument registers, it has stored there
    // itself.
    const bool is_circular = spill.cfa_offset >= 0 && spill.origin < convention_.home_bytes;
    if (spill.source == Spill::Source::kCallersStack && !is_circular)
      return StorageAt({Term::Constant(spill.origin), true}, spill.bytes);
    if (spill.source == Spill::Source::kVectorRegister)
      return Storage::InVectorRegister(spill.origin);
    return Storage::Nowhere(kNotYetStored);
  }

  // DW_OP_entry_value means what a register held at the function's entry, so it is known only
  // there.
  Result<StackValue> EntryValue(Dwarf_Op& operation) {
    Dwarf_Attribute inner;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    const Error unknown{std::string(kOptimisedOut)};
    if (!site_.is_entry || dwarf_getlocation_attr(&attribute_, &operation, &inner) != 0)
      return unknown;
    if (dwarf_getlocation(&inner, &operations, &count) != 0 || count != 1) return unknown;
    const std::optional<uint32_t> reg = RegisterOf(operations[0]);
    if (!reg) return unknown;
    return Register(*reg, /*after_prologue=*/false);
  }

  Result<StackValue> StaticAddress(Dwarf_Op& operation) {
    Dwarf_Addr address = operation.number;
    Dwarf_Attribute inner;
    if (operation.atom != DW_OP_addr &&
        (dwarf_getlocation_attr(&attribute_, &operation, &inner) != 0 ||
         dwarf_formaddr(&inner, &address) != 0)) {
      return Error{std::string(kTooComplex)};
    }
    if (IsDiscarded(address)) return Error{std::string(kOptimisedOut)};
    std::optional<std::vector<VariableEntry>>& entries = site_.lookups->variable_entries;
    if (!entries) entries = ReadVariableEntries(site_.file);
    for (const VariableEntry& variable : *entries) {
      if (!variable.own_copy.Contains(address)) continue;
      const Term live_copy = ops_.Load(AddressInTarget(site_, variable.entry), {});
      return StackValue{live_copy.Plus(address - variable.own_copy.start)};
    }
    return StackValue{AddressInTarget(site_, address)};
  }

  static Result<StackValue> Plus(Result<StackValue> entry, uint64_t offset) {
    if (entry.ok()) entry->term = entry->term.Plus(offset);
    return entry;
  }

  // Returns nothing unless the operation is one that only pushes a value.
  std::optional<Result<StackValue>> EvaluateOperand(Dwarf_Op& operation) {
    if (operation.atom >= DW_OP_lit0 && operation.atom <= DW_OP_lit31)
      return StackValue{Term::Constant(operation.atom - DW_OP_lit0)};
    if (operation.atom >= DW_OP_const1u && operation.atom <= DW_OP_consts)
      return StackValue{Term::Constant(operation.number)};
    if (operation.atom >= DW_OP_breg0 && operation.atom <= DW_OP_breg31)
      return Plus(Register(operation.atom - DW_OP_breg0, holds_everywhere_), operation.number);
    switch (operation.atom) {
      case DW_OP_fbreg:
        return Plus(FrameBase(), operation.number);
      case DW_OP_call_frame_cfa:
        return Cfa();
      case DW_OP_addr:
      case DW_OP_addrx:
        return StaticAddress(operation);
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        return EntryValue(operation);
      case DW_OP_regval_type:
      case DW_OP_GNU_regval_type:
        return Error{std::string(kTooComplex)};
      case DW_OP_implicit_pointer:
      case DW_OP_GNU_implicit_pointer:
      case DW_OP_GNU_parameter_ref:
        return Error{std::string(kOptimisedOut)};
      default:
        return std::nullopt;
    }
  }

  // Returns false if pmud does not know the operation, or the stack has too little for it.
  bool ApplyToStack(Dwarf_Op& operation, std::vector<StackValue>& stack) {
    if (stack.empty()) return false;
    StackValue& top = stack.back();
    if (operation.atom == DW_OP_plus_uconst) {
      top.term = top.term.Plus(operation.number);
    } else if (operation.atom == DW_OP_neg) {
      top = {ops_.Apply(PMUD_CODE_SUBTRACT, Term::Constant(0), ToTerm(top))};
    } else if (const std::optional<uint32_t> bytes = BytesLoadedBy(operation)) {
      top = {StorageAt(top, *bytes).Read(ops_, {.bits = 8 * *bytes})};
    } else if (const std::optional<Width> width = WidthOfConversion(operation)) {
      top = {ops_.Narrow(ToTerm(top), *width)};
    } else {
      const std::optional<pmud_code> code = CodeOfOperator(operation.atom);
      if (!code || stack.size() < 2) return false;
      const Term right = ToTerm(top);
      stack.pop_back();
      const Term left = ToTerm(stack.back());
      stack.back() = {ops_.Apply(*code, left, right, {.is_signed = operation.atom == DW_OP_shra})};
    }
    return true;
  }

  Result<StackValue> Evaluate(DwarfOperations operations) {
    std::vector<StackValue> stack;
    for (Dwarf_Op& operation : operations) {
      if (std::optional<Result<StackValue>> operand = EvaluateOperand(operation)) {
        PMUD_ASSIGN(const StackValue value, *std::move(operand));
        stack.push_back(value);
        continue;
      }
      const bool is_applied = ApplyToStack(operation, stack);
      if (!is_applied) return Error{std::string(kTooComplex)};
    }
    if (stack.empty()) return Error{std::string(kTooComplex)};
    return stack.back();
  }

  const ValueSite& site_;
  const Convention& convention_;
  OpBuilder& ops_;
  // The address for which the location is looked up. For an entry it is the function's first.
  const Address pc_;
  Dwarf_Attribute attribute_{};
  // The location is meant for the whole function, not for a range of it that includes pc_.
  bool holds_everywhere_ = false;
};

}  // namespace

Storage LocateVariable(const ValueSite& site, const Convention& convention, Dwarf_Die variable,
                       uint64_t bytes, OpBuilder& ops) {
  return Locator(site, convention, ops).Locate(variable, bytes);
}

}  // namespace pmud
