#include "symbolizer/values/locations/locations.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>

#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"
#include "symbolizer/dwarf/dies.h"

namespace pmud {
namespace {

using Step = sym::Step;
using Ops = std::span<Dwarf_Op>;
using PartKind = Storage::Part::Kind;

constexpr std::string_view kTooComplex =
    "its debug info describes it in a way that pmud cannot follow";
constexpr std::string_view kNotYetStored =
    "at the entry it is not yet where its debug info says. Probe a line of the function";
constexpr size_t kMaxOps = 64;
constexpr uint64_t kMaxSpilledBytes = 1024;

struct Entry {
  Term term;
  // The term is a constant, to be added to the canonical frame address.
  bool is_in_frame = false;
};

std::optional<Step::Code> CodeOf(uint8_t atom) {
  for (const auto& [own, code] : {std::pair(DW_OP_minus, Step::CODE_SUBTRACT),
                                  {DW_OP_mul, Step::CODE_MULTIPLY},
                                  {DW_OP_and, Step::CODE_AND},
                                  {DW_OP_or, Step::CODE_OR},
                                  {DW_OP_xor, Step::CODE_XOR},
                                  {DW_OP_shl, Step::CODE_SHIFT_LEFT},
                                  {DW_OP_shr, Step::CODE_SHIFT_RIGHT},
                                  {DW_OP_shra, Step::CODE_SHIFT_RIGHT},
                                  {DW_OP_plus, Step::CODE_ADD}}) {
    if (atom == own) return code;
  }
  return std::nullopt;
}

std::optional<uint32_t> RegisterOf(const Dwarf_Op& op) {
  if (op.atom >= DW_OP_reg0 && op.atom <= DW_OP_reg31) return op.atom - DW_OP_reg0;
  return op.atom == DW_OP_regx ? std::optional<uint32_t>(op.number) : std::nullopt;
}

Storage FromBlock(const Dwarf_Block& block) {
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
  Locator(const ValueSite& site, const Convention& convention, OpBuilder& steps)
      : site_(site),
        convention_(convention),
        steps_(steps),
        pc_(site.is_entry ? site.function.start : site.address) {}

  Storage Locate(Dwarf_Die& variable, uint64_t bytes) {
    if (dwarf_attr(&variable, DW_AT_location, &attribute_) == nullptr) return Constant(variable);
    Dwarf_Op* first = nullptr;
    size_t count = 0;
    holds_everywhere_ = dwarf_getlocation(&attribute_, &first, &count) == 0;
    if (!holds_everywhere_ && dwarf_getlocation_addr(&attribute_, pc_, &first, &count, 1) != 1 &&
        !FindLaterSpill(first, count)) {
      return Storage::Nowhere(kOptimisedOut);
    }
    if (count > kMaxOps) return Storage::Nowhere(kTooComplex);

    Storage storage;
    for (Ops rest(first, count); !rest.empty();) {
      const auto piece = std::find_if(rest.begin(), rest.end(),
                                      [](const Dwarf_Op& op) { return op.atom == DW_OP_piece; });
      if (piece == rest.end())
        return rest.size() == count ? LocatePart(rest, bytes) : Storage::Nowhere(kTooComplex);
      storage.Append(LocatePart({rest.begin(), piece}, piece->number), piece->number);
      rest = {piece + 1, rest.end()};
    }
    return storage;
  }

 private:
  // Unoptimised code may describe a parameter only from where it has been stored in the frame.
  bool FindLaterSpill(Dwarf_Op*& first, size_t& count) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    holds_everywhere_ =
        site_.is_entry &&
        dwarf_getlocations(&attribute_, 0, &base, &start, &end, &first, &count) > 0 && count > 0 &&
        first[0].atom == DW_OP_breg0 + kRegisters.fp &&
        site_.cfa_at(start).value_or(CfaRule()).reg == kRegisters.fp;
    return holds_everywhere_;
  }

  // Only between integers. No type at all means one of 64 bits.
  std::optional<Width> ConvertsTo(Dwarf_Op& op) {
    Dwarf_Die type;
    if (op.atom != DW_OP_convert && op.atom != DW_OP_GNU_convert) return std::nullopt;
    if (op.number == 0) return Width();
    if (dwarf_getlocation_die(&attribute_, &op, &type) != 0) return std::nullopt;
    const Dwarf_Word encoding = NumberOf(type, DW_AT_encoding).value_or(0);
    uint64_t bits =
        NumberOf(type, DW_AT_bit_size).value_or(8 * NumberOf(type, DW_AT_byte_size).value_or(0));
    if (TextOf(type, DW_AT_name).ends_with("signed_1"))
      bits = 1;  // LLVM's bool, which it gives no size in bits
    if (bits - 1 >= 64 || (encoding != DW_ATE_signed && encoding != DW_ATE_unsigned))
      return std::nullopt;
    return Width{static_cast<uint32_t>(bits), encoding == DW_ATE_signed};
  }

  Storage Constant(Dwarf_Die& variable) {
    Dwarf_Block block;
    if (const auto number = NumberOf(variable, DW_AT_const_value))
      return Storage::Holding(Term::Constant(*number));
    if (dwarf_formblock(dwarf_attr_integrate(&variable, DW_AT_const_value, &attribute_), &block) ==
        0)
      return FromBlock(block);
    return Storage::Nowhere(kOptimisedOut);
  }

  Storage LocatePart(Ops ops, uint64_t bytes) {
    Dwarf_Block block;
    if (ops.empty()) return Storage::Nowhere(kOptimisedOut);
    if (ops.size() == 1 && dwarf_getlocation_implicit_value(&attribute_, ops.data(), &block) == 0)
      return FromBlock(block);
    const std::optional<uint32_t> reg = ops.size() == 1 ? RegisterOf(ops[0]) : std::nullopt;
    const bool is_value = reg || ops.back().atom == DW_OP_stack_value;
    const Result<Entry> result = reg ? Register(*reg, holds_everywhere_)
                                     : Evaluate(ops.first(ops.size() - (is_value ? 1 : 0)));
    if (!result.ok()) return Storage::Nowhere(result.error().message);
    return is_value ? Storage::Holding(Plain(*result)) : At(*result, bytes);
  }

  Result<Entry> Cfa() const {
    if (site_.is_entry) return Entry{{}, true};
    const std::optional<CfaRule> rule = site_.cfa_at(pc_);
    if (!rule || rule->reg >= kRegisters.pc)
      return Fail("the function's frame has no unwind information");
    return Entry{{rule->reg, rule->offset}};
  }

  Term Plain(const Entry& entry) const {
    if (!entry.is_in_frame) return entry.term;
    return {kRegisters.sp, site_.stack_growth + kReturnAddressBytes + entry.term.offset};
  }

  // What a frame's base register will hold once the prologue has run.
  Result<Entry> BaseAfterPrologue(uint32_t reg) const {
    Dwarf_Die function = site_.scopes.front();
    Dwarf_Addr* ends = nullptr;
    const int count = dwarf_entry_breakpoints(&function, &ends);
    const std::unique_ptr<Dwarf_Addr, decltype(&std::free)> owner(ends, std::free);
    std::optional<CfaRule> rule = count > 0 ? site_.cfa_at(ends[0]) : std::nullopt;
    // On arm64, clang reaches one frame from both registers, and unwind information has only one.
    if (rule && rule->reg != reg && kRegisters.link) {
      if (const auto shape = FrameShapeAt(site_.file.CodeAt(pc_), ends[0] - pc_))
        rule = {shape->base, shape->cfa_offset};
    }
    if (!rule || rule->reg != reg ||
        (rule->offset == kReturnAddressBytes && MakesFrameLater(*rule))) {
      return Error{std::string(kNotYetStored)};
    }
    return Entry{Term::Constant(-rule->offset), true};
  }

  bool MakesFrameLater(CfaRule at_entry) const {
    for (Address at = site_.function.start; at < site_.function.end;) {
      const std::optional<Instruction> instruction = DecodeFlow(site_.file.CodeAt(at), at);
      if (!instruction || site_.cfa_at(at) != at_entry) return true;
      at = instruction->end;
    }
    return false;
  }

  // `after_prologue` is for a description that is meant for the function's body as a whole.
  Result<Entry> Register(uint32_t reg, bool after_prologue) const {
    if (reg >= kRegisters.count) return Error{std::string(kInVectorRegister)};
    if (!site_.is_entry || std::ranges::count(convention_.registers, reg) > 0) return Entry{{reg}};
    if (after_prologue && (reg == kRegisters.sp || reg == kRegisters.fp))
      return BaseAfterPrologue(reg);
    if (reg == kRegisters.sp) return Entry{Term::Constant(-kReturnAddressBytes), true};
    if (after_prologue || site_.address != pc_) return Error{std::string(kNotYetStored)};
    return Entry{{reg}};
  }

  Result<Entry> FrameBase() const {
    Dwarf_Die function = site_.scopes.front();
    Dwarf_Attribute attribute;
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    if (dwarf_getlocation(dwarf_attr(&function, DW_AT_frame_base, &attribute), &ops, &count) == 0 &&
        count == 1) {
      if (ops[0].atom == DW_OP_call_frame_cfa) return Cfa();
      if (const std::optional<uint32_t> reg = RegisterOf(ops[0])) return Register(*reg, true);
    }
    return Error{std::string(kTooComplex)};
  }

  Storage At(const Entry& address, uint64_t bytes) const {
    if (!address.is_in_frame) {
      const bool is_stack = address.term.slot == kRegisters.sp;
      return Storage({is_stack ? PartKind::kStack : PartKind::kMemory, address.term});
    }
    if (address.term.offset >= convention_.home_bytes)
      return Storage({PartKind::kStack, Plain(address)});

    const std::vector<Spill> spills =
        FindSpills(site_.file.CodeAt(pc_).substr(0, site_.function.end - pc_));
    Storage storage;
    const int64_t end =
        address.term.offset + static_cast<int64_t>(std::min(bytes, kMaxSpilledBytes));
    for (int64_t at = address.term.offset; at < end;) {
      const auto first = std::find_if(spills.begin(), spills.end(), [at](const Spill& spill) {
        return at >= spill.cfa_offset && at < spill.cfa_offset + spill.bytes;
      });
      const Spill spill = first == spills.end() ? Spill{at, 1} : *first;
      storage.Append(SourceOf(spill).From(at - spill.cfa_offset),
                     spill.cfa_offset + spill.bytes - at);
      at = spill.cfa_offset + spill.bytes;
    }
    return storage;
  }

  Storage SourceOf(const Spill& spill) const {
    if (spill.source == Spill::Source::kRegister && !site_.is_go)
      return Storage::Holding({static_cast<uint32_t>(spill.origin)});
    // What is loaded from the room for argument registers has been stored there first.
    const bool is_circular = spill.cfa_offset >= 0 && spill.origin < convention_.home_bytes;
    if (spill.source == Spill::Source::kCallersStack && !is_circular)
      return At({Term::Constant(spill.origin), true}, spill.bytes);
    return Storage::Nowhere(spill.source == Spill::Source::kVectorRegister ? kInVectorRegister
                                                                           : kNotYetStored);
  }

  Result<Entry> EntryValue(Dwarf_Op& op) {
    Dwarf_Attribute inner;
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    if (!site_.is_entry || dwarf_getlocation_attr(&attribute_, &op, &inner) != 0 ||
        dwarf_getlocation(&inner, &ops, &count) != 0 || count != 1 || !RegisterOf(ops[0])) {
      return Error{std::string(kOptimisedOut)};
    }
    return Register(*RegisterOf(ops[0]), false);
  }

  Result<Entry> InFile(Dwarf_Op& op) {
    Dwarf_Addr address = op.number;
    Dwarf_Attribute inner;
    if (op.atom != DW_OP_addr && (dwarf_getlocation_attr(&attribute_, &op, &inner) != 0 ||
                                  dwarf_formaddr(&inner, &address) != 0)) {
      return Error{std::string(kTooComplex)};
    }
    return Entry{Term{kRegisters.pc}.Plus(address - site_.address)};
  }

  static Result<Entry> Plus(Result<Entry> entry, uint64_t offset) {
    if (entry.ok()) entry->term = entry->term.Plus(offset);
    return entry;
  }

  // For the operations that take nothing from the stack.
  std::optional<Result<Entry>> Leaf(Dwarf_Op& op) {
    if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31)
      return Entry{Term::Constant(op.atom - DW_OP_lit0)};
    if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts)
      return Entry{Term::Constant(op.number)};
    if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31)
      return Plus(Register(op.atom - DW_OP_breg0, holds_everywhere_), op.number);
    switch (op.atom) {
      case DW_OP_fbreg:
        return Plus(FrameBase(), op.number);
      case DW_OP_call_frame_cfa:
        return Cfa();
      case DW_OP_addr:
      case DW_OP_addrx:
        return InFile(op);
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        return EntryValue(op);
      case DW_OP_regval_type:
      case DW_OP_GNU_regval_type:
        return Error{std::string(op.number >= kRegisters.count ? kInVectorRegister : kTooComplex)};
      case DW_OP_implicit_pointer:
      case DW_OP_GNU_implicit_pointer:
      case DW_OP_GNU_parameter_ref:
        return Error{std::string(kOptimisedOut)};
      default:
        return std::nullopt;
    }
  }

  Result<Entry> Evaluate(Ops ops) {
    std::vector<Entry> stack;
    for (Dwarf_Op& op : ops) {
      const std::optional<Step::Code> code = CodeOf(op.atom);
      if (std::optional<Result<Entry>> leaf = Leaf(op)) {
        PMUD_ASSIGN(stack.emplace_back(), *std::move(leaf));
      } else if (!stack.empty() && op.atom == DW_OP_plus_uconst) {
        stack.back().term = stack.back().term.Plus(op.number);
      } else if (!stack.empty() &&
                 (op.atom == DW_OP_deref || (op.atom == DW_OP_deref_size && op.number - 1 < 8))) {
        const uint32_t bytes = op.atom == DW_OP_deref ? sizeof(Address) : op.number;
        stack.back() = {At(stack.back(), bytes).Read(steps_, {8 * bytes})};
      } else if (const std::optional<Width> width = ConvertsTo(op); width && !stack.empty()) {
        stack.back() = {steps_.Narrow(Plain(stack.back()), *width)};
      } else if (!stack.empty() && op.atom == DW_OP_neg) {
        stack.back() = {steps_.Apply(Step::CODE_SUBTRACT, {}, Plain(stack.back()))};
      } else if (stack.size() >= 2 && code) {
        const Term right = Plain(stack.back());
        stack.pop_back();
        stack.back() = {
            steps_.Apply(*code, Plain(stack.back()), right, {64, op.atom == DW_OP_shra})};
      } else {
        return Error{std::string(kTooComplex)};
      }
    }
    if (stack.empty()) return Error{std::string(kTooComplex)};
    return stack.back();
  }

  const ValueSite& site_;
  const Convention& convention_;
  OpBuilder& steps_;
  const Address pc_;
  Dwarf_Attribute attribute_{};
  bool holds_everywhere_ = false;
};

}  // namespace

Storage LocateVariable(const ValueSite& site, const Convention& convention, Dwarf_Die variable,
                       uint64_t bytes, OpBuilder& steps) {
  return Locator(site, convention, steps).Locate(variable, bytes);
}

}  // namespace pmud
