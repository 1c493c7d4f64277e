#include "symbolizer/sites/exit_search.h"

#include <algorithm>

#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

using Flow = Instruction::Flow;

// With basic block sections, each block of a function is one.
constexpr size_t kMaxExtents = 16'384;

int32_t Distance(Address from, Address to) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(static_cast<int64_t>(to - from), INT32_MIN, INT32_MAX));
}

}  // namespace

Result<> BodyPlanner::Search::Run(Address start) {
  const std::optional<Instruction> first = planner_.sites_.InstructionAround(start);
  if (!first || first->address != start) return Fail("no known instruction begins there");
  // A jump to it counts as a jump to its target, so its entry would look like a new call.
  const std::optional<DisguisedExit> thunk = DisguisedExitAt(planner_.file_, start);
  if (thunk && thunk->kind == DisguisedExit::Kind::kJump)
    return Fail("it is a thunk, which stands for an indirect jump of its caller");
  // As the loader's _dl_runtime_resolve, which is jumped to with more on the stack.
  if (IsNamedEntry(start) && planner_.has_frame_(start))
    return Fail("it is not entered as a function is, so its calls cannot be told apart");
  PMUD_TRY(Enter(start));
  const Extent function = *OwnExtent(start);
  if (const Result<EntrySite> entry = planner_.sites_.Plan(function); entry.ok())
    head_ = entry->head;
  if (const Symbol* symbol = table_.SymbolAround(start)) PMUD_TRY(EnterColdParts(*symbol));

  // Each step may find more code for the others.
  for (size_t filled = 0; filled < in_order_.size();) {
    PMUD_TRY(FollowAll());
    PMUD_TRY(FillGaps(in_order_[filled++]));
    if (filled == in_order_.size()) PMUD_TRY(EnterTableTargets());
  }
  PMUD_TRY(ProbeSwitchesWithoutTable());
  return ConfirmExits();
}

std::optional<Instruction> BodyPlanner::Search::At(Address address) const {
  return Decode(planner_.file_.CodeAt(address), address);
}

const Extent* BodyPlanner::Search::OwnExtent(Address address) const {
  const auto next = extents_.upper_bound(address);
  if (next != extents_.begin() && std::prev(next)->second.Contains(address))
    return &std::prev(next)->second;
  // One function may lie inside another.
  return !in_order_.empty() && first_.Contains(address) ? &first_ : nullptr;
}

Result<> BodyPlanner::Search::Enter(Address address) {
  if (OwnExtent(address) == nullptr) {
    const Extent extent = table_.ExtentAround(address);
    if (!extent.Contains(address))
      return Fail("it runs on at {:#x}, which is in no known function", address);
    if (in_order_.size() == kMaxExtents)
      return Fail("it is spread over more than {} pieces", kMaxExtents);
    if (in_order_.empty()) first_ = extent;
    extents_[extent.start] = extent;
    in_order_.push_back(extent);
  }
  pending_.push_back(address);
  return Ok{};
}

Result<> BodyPlanner::Search::FollowAll() {
  while (!pending_.empty()) {
    const Address address = pending_.back();
    pending_.pop_back();
    PMUD_TRY(Follow(address));
  }
  return Ok{};
}

// Goes on until the flow ends or meets code that it has seen.
Result<> BodyPlanner::Search::Follow(Address at) {
  const Extent extent = *OwnExtent(at);
  StraightRun run;
  bool follows_call = false;
  Address next_start = at;  // no function begins between here and there
  while (!seen_.contains(at)) {
    const std::optional<Instruction> instruction = At(at);
    // A call may never return, so what follows it need not be code.
    if (follows_call && (!instruction || !extent.Contains(at))) return Ok{};
    if (!instruction) return Fail("the bytes at {:#x} are no instruction", at);
    if (!extent.Contains(at) && !instruction->does_nothing) {
      body_.set_falls_through(true);
      return Enter(at);
    }
    if (at >= next_start) {
      // That function's entry may be probed too, and must not take this for a new call.
      if (at != first_.start && IsNamedEntry(at)) body_.set_falls_through(true);
      next_start = table_.StretchAround(at).value_or(extent).end;
    }
    seen_[at] = instruction->end;
    run.Add(*instruction);
    PMUD_ASSIGN(const bool goes_on, Note(*instruction, extent, run));
    if (!goes_on) break;
    if (!instruction->does_nothing) follows_call = instruction->flow == Flow::kCall;
    if (instruction->flow != Flow::kNext) run = {};
    at = instruction->end;
  }
  return Ok{};
}

// Returns whether the next instruction may run.
Result<bool> BodyPlanner::Search::Note(const Instruction& instruction, Extent extent,
                                       const StraightRun& run) {
  if (instruction.refers_to) data_.insert(*instruction.refers_to);
  if (instruction.refers_to && instruction.reads_memory) loaded_.insert(*instruction.refers_to);
  if (instruction.table) data_.insert(*instruction.table);
  if (const auto disguised = DisguiseOf(instruction)) {
    PMUD_TRY(NoteDisguised(instruction, *disguised, extent, run));
    return false;
  }
  switch (instruction.flow) {
    case Flow::kCall:
      has_call_ = true;
      return NoteCall(instruction, extent);
    case Flow::kJump:
      PMUD_TRY(NoteJump(instruction, extent, run));
      return instruction.taken_when != Instruction::kAlways;
    case Flow::kIndirectJump:
      PMUD_TRY(NoteIndirectJump(instruction, extent, run));
      return false;
    case Flow::kReturn:
      PMUD_TRY(AddExit(instruction, sym::Exit::KIND_RETURN));
      return false;
    default:
      return instruction.flow == Flow::kNext;
  }
}

// A call of a label further on in the function is a way to get the address of what it skips.
Result<bool> BodyPlanner::Search::NoteCall(const Instruction& call, Extent extent) {
  const Address target = call.target.value_or(0);
  if (target <= call.end || !extent.Contains(target) || IsEntry(target)) return true;
  if (const std::optional<Instruction> first = At(target); first && first->mnemonic == "pop") {
    loaded_.insert(call.end);
    pending_.push_back(target);
    return false;
  }
  if (!HasSize(extent)) return true;
  return Fail("it calls into itself at {:#x}, and may use what follows as data", call.address);
}

std::optional<DisguisedExit> BodyPlanner::Search::DisguiseOf(const Instruction& instruction) const {
  const bool may_be_one = instruction.flow == Flow::kCall || instruction.releases_stack ||
                          instruction.mnemonic == "push";
  return may_be_one ? DisguisedExitAt(planner_.file_, instruction.address) : std::nullopt;
}

// `site` begins the sequence, or jumps to it.
Result<> BodyPlanner::Search::NoteDisguised(Instruction site, const DisguisedExit& disguised,
                                            Extent extent, const StraightRun& run) {
  if (disguised.kind == DisguisedExit::Kind::kUnknown)
    return Fail("the retpoline at {:#x} is of a form that pmud does not know", site.address);
  if (site.flow != Flow::kJump) {
    site.taken_when = Instruction::kAlways;
    disguises_.insert(site.end);
  }
  if (disguised.kind == DisguisedExit::Kind::kReturn) {
    PMUD_TRY(AddExit(site, sym::Exit::KIND_RETURN));
    return Ok{};
  }
  site.destination = {.base = disguised.target_register};
  return NoteIndirectJump(site, extent, run);
}

Result<sym::Exit*> BodyPlanner::Search::AddExit(const Instruction& instruction,
                                                sym::Exit::Kind kind) {
  if (!instruction.hazard.empty() ||
      (kind != sym::Exit::KIND_RETURN && instruction.taken_when == 0)) {
    return Fail(
        "it leaves by the {} at {:#x}, and {}", instruction.mnemonic, instruction.address,
        instruction.hazard.empty() ? "pmud cannot tell when that jumps" : instruction.hazard);
  }
  sym::Exit* exit = body_.add_exits();
  exit->set_kind(kind);
  exit->set_offset(static_cast<uint64_t>(*planner_.file_.OffsetOf(instruction.address)));
  exit->set_is_stepped(!instruction.is_emulated);
  exit->set_taken_when(instruction.taken_when);
  exit->set_tested(instruction.tested);
  exit->set_tested_bits(instruction.tested_bits);
  exits_.push_back(instruction.address);
  return exit;
}

Result<> BodyPlanner::Search::AddJump(const Instruction& instruction, const Sum& destination,
                                      bool loads) {
  PMUD_ASSIGN(sym::Exit * exit, AddExit(instruction, sym::Exit::KIND_JUMP));
  exit->set_base(destination.base.value_or(sym::Program::SLOT_ZERO));
  exit->set_index(destination.index.value_or(sym::Program::SLOT_ZERO));
  exit->set_scale(destination.scale);
  exit->set_displacement(destination.displacement);
  exit->set_loads_target(loads);
  if (destination.base != kRegisters.pc) return Ok{};
  const Address address = instruction.address + destination.displacement;
  if (!loads) {
    exit->set_target(static_cast<uint64_t>(*planner_.file_.OffsetOf(address)));
  } else if (const auto slot = planner_.got_.find(address); slot != planner_.got_.end()) {
    exit->set_import(std::string(slot->second.function));
    if (slot->second.unbound != 0)
      exit->set_unbound(Distance(instruction.address, slot->second.unbound));
  }
  return Ok{};
}

bool BodyPlanner::Search::IsEntry(Address address) const {
  const Symbol* symbol = table_.SymbolAround(address);
  return std::binary_search(table_.function_starts().begin(), table_.function_starts().end(),
                            address) &&
         (symbol == nullptr || !IsColdPiece(symbol->name));
}

// Without a size, the extent may hold further functions.
bool BodyPlanner::Search::HasSize(Extent extent) const {
  const Symbol* symbol = table_.SymbolAround(extent.start);
  return symbol != nullptr && symbol->size != 0;
}

bool BodyPlanner::Search::IsNamedEntry(Address address) const {
  return IsEntry(address) && !table_.SymbolsAt(address).empty();
}

Result<> BodyPlanner::Search::NoteJump(const Instruction& jump, Extent extent,
                                       const StraightRun& run) {
  const Address target = *jump.target;
  const auto from_here = [&](Address address) {
    return Sum{.base = kRegisters.pc, .displacement = static_cast<int64_t>(address - jump.address)};
  };
  if (target == head_) PMUD_TRY(AddExit(jump, sym::Exit::KIND_LOOP));
  if (OwnExtent(target) != nullptr) return Enter(target);
  // A jump to a thunk does what the thunk does. It is the better site, since all functions share
  // the thunk, but a return cannot have a condition.
  if (const auto thunk = DisguisedExitAt(planner_.file_, target)) {
    const bool may_stand_for_it =
        thunk->kind != DisguisedExit::Kind::kReturn || jump.taken_when == Instruction::kAlways;
    return may_stand_for_it ? NoteDisguised(jump, *thunk, extent, run) : EnterThunk(target);
  }
  if (planner_.has_frame_(jump.address)) return Enter(target);
  const bool is_named = table_.SymbolAround(target) != nullptr;
  const std::optional<Address> slot = SlotOfStub(planner_.file_.CodeAt(target), target);
  if (slot && !is_named) return AddJump(jump, from_here(*slot), true);
  if (!IsEntry(target) || !planner_.file_.OffsetOf(target)) return Enter(target);
  if (!is_named) unnamed_targets_.insert(target);
  return AddJump(jump, from_here(target), false);
}

Result<> BodyPlanner::Search::EnterThunk(Address thunk) {
  const std::optional<Instruction> first = At(thunk);
  if (!first || !seen_.emplace(thunk, first->end).second) return Ok{};
  PMUD_TRY(AddExit(*first, sym::Exit::KIND_RETURN));
  return Ok{};
}

Result<> BodyPlanner::Search::NoteIndirectJump(const Instruction& jump, Extent extent,
                                               const StraightRun& run) {
  if (!jump.refers_to) may_switch_ = true;
  const bool adds_offset =
      !jump.loads_destination && jump.destination.base && run.sums.contains(*jump.destination.base);
  const bool looks_like_switch = jump.is_switch || adds_offset;
  // Some compilers leave epilogues out of the unwind tables, which then still show a frame.
  if (planner_.has_frame_(jump.address) && (looks_like_switch || !run.releases_stack)) return Ok{};
  if (looks_like_switch) {
    frameless_switches_.emplace_back(jump, extent);
    return Ok{};
  }
  if (run.table && !ReadTable(*run.table).empty()) return Ok{};
  return AddIndirectJump(jump, extent);
}

// Where it is in doubt whether this is a switch, the probe looks at the target.
Result<> BodyPlanner::Search::AddIndirectJump(const Instruction& jump, Extent extent) {
  PMUD_TRY(AddJump(jump, jump.destination, jump.loads_destination));
  if (jump.refers_to) return Ok{};
  // A jump to the very start is a new call.
  body_.mutable_exits()->rbegin()->set_own_start(Distance(jump.address, extent.start + 1));
  body_.mutable_exits()->rbegin()->set_own_end(Distance(jump.address, extent.end));
  return Ok{};
}

Result<> BodyPlanner::Search::ConfirmExits() {
  std::sort(exits_.begin(), exits_.end());
  for (const Address exit : exits_) {
    const auto own = seen_.find(exit);
    if (own != seen_.begin() && std::prev(own)->second > exit) {
      return Fail("its exit at {:#x} lies inside another instruction", exit);
    }
    if (loaded_.contains(exit)) return Fail("it reads its exit at {:#x} as data", exit);
    // Only its first sentence, since the caller adds advice of its own.
    if (const Result<> checked = planner_.check_.CheckInstruction(exit); !checked.ok()) {
      const std::string& why = checked.error().message;
      return Error{why.substr(0, std::min(why.find(". "), why.size() - 1))};
    }
  }
  return Ok{};
}

}  // namespace pmud
