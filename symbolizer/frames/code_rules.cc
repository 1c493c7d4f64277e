#include "symbolizer/frames/code_rules.h"

#include <algorithm>
#include <set>

#include "symbolizer/dwarf/frame_rules.h"
#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

bool IsV8Builtin(const Symbol* symbol) {
  return symbol != nullptr && symbol->name.starts_with("Builtins_");
}

// V8 generates its built-in functions as it does the rest of its code, with a frame pointer.
sym::Rule RuleOfV8Builtin(bool is_named) {
  constexpr int64_t kWordBytes = 8;
  sym::Rule rule = CallRule({.base = kRegisters.fp,
                             .cfa_offset = 2 * kWordBytes,
                             .return_address = -kWordBytes,
                             .frame_pointer = -2 * kWordBytes});
  rule.set_is_v8_builtin(true);
  rule.set_is_unnamed_builtin(!is_named);
  return rule;
}

// The code was followed only for the registers of a FrameShape. If a caller's rule needs another,
// it must not get the value that this frame has left there.
sym::Rule RuleThatLosesOtherRegisters(const FrameShape& shape) {
  sym::Rule rule = CallRule(shape);
  for (uint32_t reg = 0; reg < kRegisters.count; ++reg) {
    const bool is_followed = reg == kRegisters.sp || reg == kRegisters.fp || reg == kRegisters.pc ||
                             reg == kRegisters.link;
    if (!is_followed) rule.add_restores()->set_reg(reg);
  }
  return rule;
}

// The first instruction from `address` on that does something. The frame there is still the same.
Address SkipPadding(const ElfFile& file, Address address) {
  constexpr int kMaxInstructions = 256;
  for (int i = 0; i < kMaxInstructions; ++i) {
    const std::optional<Instruction> instruction = Decode(file.CodeAt(address), address);
    if (!instruction || !instruction->does_nothing) break;
    address = instruction->end;
  }
  return address;
}

// Where calls use a link register, a PLT stub leaves the stack alone, and linkers give it no unwind
// information.
bool IsInStub(const ElfFile& file, Address address) {
  if (!kRegisters.link) return false;
  const std::vector<ElfFile::Stubs> all = file.FindStubs();
  return std::any_of(all.begin(), all.end(), [address](const ElfFile::Stubs& stubs) {
    return address >= stubs.first_stub && address < stubs.end;
  });
}

// Whether control may get from the start of `code` to the instruction that contains `address`.
bool MayLeadTo(const ElfFile& file, Extent code, Address address) {
  using enum Instruction::Flow;
  constexpr size_t kMaxInstructions = 100'000;
  std::set<Address> seen;
  std::vector<Address> pending{code.start};
  while (!pending.empty()) {
    const Address at = pending.back();
    pending.pop_back();
    if (!code.Contains(at) || !seen.insert(at).second) continue;
    const std::optional<Instruction> instruction = Decode(file.CodeAt(at), at);
    if (!instruction || seen.size() > kMaxInstructions) return true;
    if (Extent{at, instruction->end}.Contains(address)) return true;
    const Instruction::Flow flow = instruction->flow;
    if (flow == kIndirectJump) return true;
    if (flow == kJump) pending.push_back(*instruction->destination);
    if (MayGoOn(*instruction)) pending.push_back(instruction->end);
  }
  return false;
}

}  // namespace

const Symbol* CodeRules::FunctionAround(Address address) const {
  const Symbol* symbol = table_.SymbolAround(address);
  if (symbol == nullptr || symbol->size != 0 || IsV8Builtin(symbol)) return symbol;
  return MayLeadTo(file_, table_.ExtentOf(*symbol), address) ? symbol : nullptr;
}

bool CodeRules::BeginsV8Builtin(Address address) const {
  const Symbol* symbol = table_.SymbolAround(address);
  return IsV8Builtin(symbol) && symbol->address == address;
}

std::optional<Extent> CodeRules::StretchAround(Address address) const {
  std::optional<Extent> stretch = table_.RangeBetweenStarts(address);
  for (const Extent section : sections_) {
    if (!section.Contains(address)) continue;
    if (!stretch) {
      const auto next = std::ranges::upper_bound(table_.function_starts(), address);
      stretch = {0, next == table_.function_starts().end() ? section.end : *next};
    }
    return Extent{std::max(stretch->start, section.start), std::min(stretch->end, section.end)};
  }
  return stretch;
}

bool CodeRules::IsOutermost(Extent stretch, Address address) {
  // The start-up code of a program or a loader. A library may name any function as its entry.
  constexpr uint64_t kMaxStartupBytes = 128;
  if (stretch.start == file_.entry() && address - file_.entry() < kMaxStartupBytes)
    return !FunctionFrames(file_, calls_, stretch, FunctionFrames::Entry::kSupposed).has_return();
  return EndsWithThreadStart(file_.CodeAt(stretch.start).substr(0, address + 1 - stretch.start));
}

// Stripped, the built-in functions are one stretch of over a megabyte without unwind information.
bool CodeRules::IsInV8Builtins(Extent stretch) {
  constexpr uint64_t kMinBuiltinsBytes = 512 << 10;
  if (stretch.end - stretch.start < kMinBuiltinsBytes || !table_.has_unwind_index()) return false;
  if (!has_v8_) {
    has_v8_ = std::ranges::any_of(
        table_.symbols(), [](const Symbol& symbol) { return symbol.name.starts_with("_ZN2v8"); });
  }
  return *has_v8_;
}

std::optional<FrameShape> CodeRules::ShapeIn(Extent stretch, Address address, bool is_after_call) {
  // A stretch keeps a few functions' frames, and the search for exits may visit every stretch.
  constexpr size_t kMaxKeptStretches = 256;
  if (stretches_.size() == kMaxKeptStretches && !stretches_.contains(stretch.start))
    stretches_.clear();
  const std::span<const Symbol> names = table_.SymbolsAt(stretch.start);
  const bool is_entry = !names.empty() && !names.front().is_cold_fragment;
  const auto first = is_entry ? FunctionFrames::Entry::kKnown : FunctionFrames::Entry::kSupposed;
  const auto [frames, is_new] =
      stretches_.try_emplace(stretch.start, file_, calls_, stretch, first);
  return frames->second.ShapeAt(address, is_after_call);
}

sym::Rule CodeRules::RuleAt(Address address, bool is_after_call) {
  sym::Rule rule;
  const std::optional<Extent> stretch = StretchAround(address);
  if (!stretch) return rule;
  if (IsOutermost(*stretch, address)) {
    rule.set_kind(sym::Rule::KIND_OUTERMOST);
    return rule;
  }
  // When V8 gives up optimized code, it makes frames that return to the start of a built-in.
  if (is_after_call && BeginsV8Builtin(address + 1)) return RuleOfV8Builtin(/*is_named=*/true);

  const Symbol* function = FunctionAround(address);
  const bool has_entry = function != nullptr && !function->is_cold_fragment;
  if (has_entry && !is_after_call && address <= SkipPadding(file_, function->address))
    return CallRule(PlainFrame(0));
  // This one rewrites the frames of its caller, so for a while there are none to be found.
  if (IsV8Builtin(function) && function->name.starts_with("Builtins_DeoptimizationEntry"))
    return rule;
  if (IsV8Builtin(function)) return RuleOfV8Builtin(/*is_named=*/true);
  if (function == nullptr && IsInV8Builtins(*stretch)) return RuleOfV8Builtin(/*is_named=*/false);
  if (function == nullptr && IsInStub(file_, address)) return CallRule(PlainFrame(0));

  const Address instruction = is_after_call ? address : SkipPadding(file_, address);
  std::optional<FrameShape> shape = ShapeIn(*stretch, instruction, is_after_call);
  // Whatever else it does, a function that begins by setting up a frame pointer has it at a call.
  if (!shape && has_entry && is_after_call) {
    shape = FrameShapeAt(file_.CodeAt(function->address), address - function->address);
    if (shape && shape->base != kRegisters.fp) shape.reset();
  }
  return shape ? RuleThatLosesOtherRegisters(*shape) : rule;
}

}  // namespace pmud
