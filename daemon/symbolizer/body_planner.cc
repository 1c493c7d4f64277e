#include "daemon/symbolizer/body_planner.h"

#include <algorithm>
#include <set>

#include "daemon/symbolizer/disguised_exits.h"
#include "daemon/symbolizer/jump_tables.h"
#include "daemon/symbolizer/source_name.h"

namespace pmud {
namespace {

using Flow = Instruction::Flow;

// With basic block sections, each block of a function is one.
constexpr size_t kMaxExtents = 16'384;

// What the instructions since the last branch say about an indirect jump that follows them.
struct StraightRun {
  std::set<uint32_t> sums;  // registers that were added to
  std::optional<Address> table;
  bool releases_stack = false;

  void Add(const Instruction& instruction) {
    if (instruction.adds_to) sums.insert(*instruction.adds_to);
    if (instruction.table) table = instruction.table;
    releases_stack = releases_stack || instruction.releases_stack;
  }
};

int32_t Distance(Address from, Address to) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(static_cast<int64_t>(to - from), INT32_MIN, INT32_MAX));
}

}  // namespace

class BodyPlanner::Search {
 public:
  Search(BodyPlanner& planner, sym::Body& body)
      : planner_(planner), table_(planner.table_), body_(body) {}

  Result<> Run(Address start) {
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

 private:
  std::optional<Instruction> At(Address address) const {
    return Decode(planner_.file_.CodeAt(address), address);
  }

  const Extent* OwnExtent(Address address) const {
    const auto next = extents_.upper_bound(address);
    if (next != extents_.begin() && std::prev(next)->second.Contains(address))
      return &std::prev(next)->second;
    // One function may lie inside another.
    return !in_order_.empty() && first_.Contains(address) ? &first_ : nullptr;
  }

  Result<> Enter(Address address) {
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

  // Only an exception may lead to one, so they are found by name.
  Result<> EnterColdParts(const Symbol& function) {
    name_ = WithoutPieceSuffix(function.name);
    const auto [first, last] = planner_.cold_parts_.equal_range(function.name);
    std::set<std::string_view> names;
    for (auto part = first; part != last; ++part) {
      // Static functions of one name have cold parts of one name.
      if (!names.insert(table_.SymbolAround(part->second)->name).second) return Ok{};
    }
    for (auto part = first; part != last; ++part) PMUD_TRY(Enter(part->second));
    return Ok{};
  }

  Result<> FollowAll() {
    while (!pending_.empty()) {
      const Address address = pending_.back();
      pending_.pop_back();
      PMUD_TRY(Follow(address));
    }
    return Ok{};
  }

  // Goes on until the flow ends or meets code that it has seen.
  Result<> Follow(Address at) {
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
  Result<bool> Note(const Instruction& instruction, Extent extent, const StraightRun& run) {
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
  Result<bool> NoteCall(const Instruction& call, Extent extent) {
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

  std::optional<DisguisedExit> DisguiseOf(const Instruction& instruction) const {
    const bool may_be_one = instruction.flow == Flow::kCall || instruction.releases_stack ||
                            instruction.mnemonic == "push";
    return may_be_one ? DisguisedExitAt(planner_.file_, instruction.address) : std::nullopt;
  }

  // `site` begins the sequence, or jumps to it.
  Result<> NoteDisguised(Instruction site, const DisguisedExit& disguised, Extent extent,
                         const StraightRun& run) {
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

  Result<sym::Exit*> AddExit(const Instruction& instruction, sym::Exit::Kind kind) {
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

  Result<> AddJump(const Instruction& instruction, const Sum& destination, bool loads) {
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

  bool IsEntry(Address address) const {
    const Symbol* symbol = table_.SymbolAround(address);
    return std::binary_search(table_.function_starts().begin(), table_.function_starts().end(),
                              address) &&
           (symbol == nullptr || !IsColdPiece(symbol->name));
  }

  // Without a size, the extent may hold further functions.
  bool HasSize(Extent extent) const {
    const Symbol* symbol = table_.SymbolAround(extent.start);
    return symbol != nullptr && symbol->size != 0;
  }

  bool IsNamedEntry(Address address) const {
    return IsEntry(address) && !table_.SymbolsAt(address).empty();
  }

  Result<> NoteJump(const Instruction& jump, Extent extent, const StraightRun& run) {
    const Address target = *jump.target;
    const auto from_here = [&](Address address) {
      return Sum{.base = kRegisters.pc,
                 .displacement = static_cast<int64_t>(address - jump.address)};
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

  Result<> EnterThunk(Address thunk) {
    const std::optional<Instruction> first = At(thunk);
    if (!first || !seen_.emplace(thunk, first->end).second) return Ok{};
    PMUD_TRY(AddExit(*first, sym::Exit::KIND_RETURN));
    return Ok{};
  }

  Result<> NoteIndirectJump(const Instruction& jump, Extent extent, const StraightRun& run) {
    if (!jump.refers_to) may_switch_ = true;
    const bool adds_offset = !jump.loads_destination && jump.destination.base &&
                             run.sums.contains(*jump.destination.base);
    const bool looks_like_switch = jump.is_switch || adds_offset;
    // Some compilers leave epilogues out of the unwind tables, which then still show a frame.
    if (planner_.has_frame_(jump.address) && (looks_like_switch || !run.releases_stack))
      return Ok{};
    if (looks_like_switch) {
      frameless_switches_.emplace_back(jump, extent);
      return Ok{};
    }
    if (run.table && !ReadTable(*run.table).empty()) return Ok{};
    return AddIndirectJump(jump, extent);
  }

  // Where it is in doubt whether this is a switch, the probe looks at the target.
  Result<> AddIndirectJump(const Instruction& jump, Extent extent) {
    PMUD_TRY(AddJump(jump, jump.destination, jump.loads_destination));
    if (jump.refers_to) return Ok{};
    // A jump to the very start is a new call.
    body_.mutable_exits()->rbegin()->set_own_start(Distance(jump.address, extent.start + 1));
    body_.mutable_exits()->rbegin()->set_own_end(Distance(jump.address, extent.end));
    return Ok{};
  }

  // Whether a case of one of this function's switches could be there.
  bool MayBeCase(Address target, TableForm form) {
    if (OwnExtent(target) != nullptr) return target != first_.start;
    const Extent extent = table_.ExtentAround(target);
    if (!extent.Contains(target) || !planner_.check_.CheckInstruction(target).ok()) return false;
    // Other bytes, read as offsets, hardly ever give the very start of a function.
    if (form == TableForm::kOffsets && target == extent.start) return true;
    if (const Symbol* symbol = table_.SymbolAround(target))
      return IsColdPiece(symbol->name) && WithoutPieceSuffix(symbol->name) == name_;
    // Only a piece of another function begins with a frame.
    return planner_.has_frame_(extent.start) || unnamed_targets_.contains(extent.start);
  }

  std::vector<Address> ReadTable(Address table) {
    return ReadJumpTable(
        planner_.file_, planner_.relocations_, table,
        [this](Address target, TableForm form) { return MayBeCase(target, form); });
  }

  // Cases in pieces of their own. FillGaps finds the others, and the rest of each piece.
  Result<> EnterTableTargets() {
    if (!may_switch_) return Ok{};
    for (const Address table : data_) {
      if (OwnExtent(table) != nullptr) has_table_ = true;  // a label, that offsets count from
      if (!read_tables_.insert(table).second) continue;
      for (const Address target : ReadTable(table)) {
        has_table_ = true;
        if (OwnExtent(target) == nullptr) PMUD_TRY(Enter(table_.ExtentAround(target).start));
      }
    }
    return Ok{};
  }

  // Without a table or a label, nothing shows that such a jump stays in the function.
  Result<> ProbeSwitchesWithoutTable() {
    if (has_table_) return Ok{};
    for (const auto& [jump, extent] : frameless_switches_) PMUD_TRY(AddIndirectJump(jump, extent));
    return Ok{};
  }

  // Some linkers fill the room between functions with zeros, which would decode.
  bool IsFilling(Extent gap) const {
    return IsAllZeros(planner_.file_.CodeAt(gap.start).substr(0, gap.end - gap.start));
  }

  static bool HasAny(const std::set<Address>& addresses, Extent span) {
    return addresses.lower_bound(span.start) != addresses.lower_bound(span.end);
  }

  // Whether the function reads some of it, as a constant or as a jump table.
  bool HoldsData(Extent gap) {
    if (HasAny(loaded_, gap)) return true;
    for (auto at = data_.lower_bound(gap.start); at != data_.end() && *at < gap.end; ++at) {
      if (!ReadTable(*at).empty()) return true;
    }
    return false;
  }

  bool Decodes(Extent gap) const {
    while (gap.start < gap.end) {
      if (IsFilling(gap)) return true;
      const std::optional<Instruction> instruction =
          DecodeFlow(planner_.file_.CodeAt(gap.start), gap.start);
      if (!instruction) return false;
      gap.start = instruction->end;
    }
    return gap.start == gap.end;
  }

  bool IsCode(Extent gap) {
    // Only a switch has a use for the address of a label.
    if (!may_switch_ && HasAny(data_, gap)) return false;
    return !HoldsData(gap) && Decodes(gap);
  }

  // The rest of a disguised exit ends with a return or a jump that is no exit of its own.
  Address SkipDisguise(Extent gap) const {
    while (gap.start < gap.end) {
      const std::optional<Instruction> instruction = At(gap.start);
      if (!instruction) return gap.end;
      gap.start = instruction->end;
      if (instruction->flow == Flow::kReturn || instruction->flow == Flow::kIndirectJump) break;
    }
    return gap.start;
  }

  // Whether control may come to code that no branch leads to. Go recovers from a panic at such
  // code.
  bool HasHiddenEntries(Extent extent) const {
    if (may_switch_) return true;
    return has_call_ && (body_.is_go() || planner_.landing_pads_.MayBeIn(extent));
  }

  // The function takes the address of these bytes. They may be a constant, or a label that a callee
  // jumps back to.
  Result<> CheckReferencedGaps(Extent extent) {
    for (auto at = data_.lower_bound(extent.start); at != data_.end() && *at < extent.end; ++at) {
      const auto next = seen_.upper_bound(*at);
      const bool is_seen = next != seen_.begin() && std::prev(next)->second > *at;
      const Extent rest{*at, next == seen_.end() ? extent.end : std::min(next->first, extent.end)};
      if (is_seen || !HasSize(extent)) continue;
      if (!loaded_.contains(*at) && !IsEntry(*at) && Decodes(rest) && !HoldsData(rest))
        return Fail("it takes the address {:#x}, which may be that of code or of data", *at);
    }
    return Ok{};
  }

  Result<> FillGaps(Extent extent) {
    if (!HasHiddenEntries(extent)) return has_call_ ? CheckReferencedGaps(extent) : Ok{};
    Address checked_to = 0;
    for (Address at = extent.start; at < extent.end;) {
      const auto next = seen_.lower_bound(at);
      const Address gap_end = next == seen_.end() ? extent.end : std::min(next->first, extent.end);
      if (gap_end == at) {
        at = next->second;
      } else if (IsFilling({at, gap_end})) {
        at = gap_end;
      } else if (disguises_.contains(at)) {
        at = SkipDisguise({at, gap_end});
      } else if (at >= checked_to && !IsCode({at, gap_end})) {
        if (may_switch_)
          return Fail("it has a switch, and data among its instructions at {:#x}", at);
        at = gap_end;
      } else if (const std::optional<Instruction> padding = At(at);
                 padding && padding->does_nothing) {
        checked_to = std::max(checked_to, gap_end);
        at = padding->end;
      } else {
        checked_to = std::max(checked_to, gap_end);
        pending_.push_back(at);
        PMUD_TRY(FollowAll());
      }
    }
    return Ok{};
  }

  Result<> ConfirmExits() {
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

  BodyPlanner& planner_;
  const SymbolTable& table_;
  sym::Body& body_;
  std::optional<Address> head_;
  std::string_view name_;  // that its pieces' symbols begin with
  Extent first_;
  std::map<Address, Extent> extents_;  // by their start
  std::vector<Extent> in_order_;
  std::vector<Address> pending_;
  std::map<Address, Address> seen_;  // the start and the end of each instruction
  std::vector<Address> exits_;
  std::set<Address> data_;
  std::set<Address> loaded_;  // those of data_ that it surely reads
  std::set<Address> read_tables_;
  std::set<Address> unnamed_targets_;  // of tail jumps, which may be to its own cold part
  std::set<Address> disguises_;        // where each goes on after its first instruction
  std::vector<std::pair<Instruction, Extent>> frameless_switches_;
  bool has_table_ = false;
  bool has_call_ = false;
  bool may_switch_ = false;
};

BodyPlanner::BodyPlanner(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
                         SiteCheck& check, SitePlanner& sites, HasFrame has_frame)
    : file_(file),
      table_(table),
      relocations_(relocations),
      check_(check),
      sites_(sites),
      has_frame_(std::move(has_frame)),
      got_(ReadGotSlots(file)),
      landing_pads_(file) {
  for (const Symbol& symbol : table.symbols()) {
    if (!IsColdPiece(symbol.name) || table.SymbolAround(symbol.address) == nullptr) continue;
    const size_t suffix = std::min(symbol.name.rfind(".cold"), symbol.name.rfind(".__part"));
    cold_parts_.emplace(symbol.name.substr(0, suffix), symbol.address);
  }
}

sym::Body BodyPlanner::Plan(Address start) {
  sym::Body body;
  const Symbol* symbol = table_.SymbolAround(start);
  body.set_function(symbol != nullptr ? FrameName(symbol->name) : fmt::format("{:#x}", start));
  body.set_offset(static_cast<uint64_t>(file_.OffsetOf(start).value_or(FileOffset{})));
  body.set_is_go(sites_.IsGoCode(start));
  if (const Result<> found = Search(*this, body).Run(start); !found.ok()) {
    body.clear_exits();
    body.set_refusal(found.error().message);
  }
  return body;
}

}  // namespace pmud
