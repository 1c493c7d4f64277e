#include "symbolizer/sites/exit_search.h"

#include <algorithm>

#include "abi/ops.h"
#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

using Flow = Instruction::Flow;

// With basic block sections, each block of a function is an extent.
constexpr size_t kMaxExtents = 16'384;

int32_t Distance(Address from, Address to) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(static_cast<int64_t>(to - from), INT32_MIN, INT32_MAX));
}

Sum RelativeTo(const Instruction& instruction, Address address) {
  return {.base = kRegisters.pc,
          .displacement = static_cast<int64_t>(address - instruction.address)};
}

// Without its full stop.
std::string FirstSentence(const std::string& text) {
  return text.substr(0, std::min(text.find(". "), text.size() - 1));
}

}  // namespace

Result<> ExitFinder::Search::Run(Address start) {
  PMUD_TRY(CheckEntry(start));
  PMUD_TRY(AddCode(start));
  const Result<EntrySite> entry = finder_.sites_.Plan(*OwnExtent(start));
  if (entry.ok()) head_ = entry->head;
  if (const Symbol* symbol = table_.SymbolAround(start)) PMUD_TRY(AddColdFragments(*symbol));

  // Each of these may find more code for the others, and so more extents.
  for (size_t i = 0; i < extents_.size(); ++i) {
    PMUD_TRY(TracePending());
    PMUD_TRY(TraceGaps(extents_[i]));
    const bool was_last = i + 1 == extents_.size();
    if (was_last) PMUD_TRY(AddCasesInOtherExtents());
  }
  PMUD_TRY(ProbeSwitchesWithoutTable());
  return ConfirmExits();
}

Result<> ExitFinder::Search::CheckEntry(Address start) const {
  const std::optional<Instruction> first = finder_.sites_.InstructionAround(start);
  if (!first || first->address != start) return Fail("no known instruction begins there");
  // A jump to such a thunk counts as a jump to where the thunk leads, so a hit at the thunk's entry
  // would look like a new call.
  const std::optional<HardenedExit> thunk = HardenedExitAt(finder_.file_, start);
  if (thunk && thunk->kind == HardenedExit::Kind::kJump)
    return Fail("it is a thunk, which stands for an indirect jump of its caller");
  // An example is the loader's _dl_runtime_resolve, which is jumped to with more on the stack.
  if (IsNamedEntry(start) && finder_.has_frame_(start))
    return Fail("it is not entered as a function is, so its calls cannot be told apart");
  return Ok{};
}

std::optional<Instruction> ExitFinder::Search::At(Address address) const {
  return Decode(finder_.file_.CodeAt(address), address);
}

const Extent* ExitFinder::Search::OwnExtent(Address address) const {
  const auto next = extents_by_start_.upper_bound(address);
  if (next != extents_by_start_.begin() && std::prev(next)->second.Contains(address))
    return &std::prev(next)->second;
  // The nearest extent may be that of a short function which lies inside this one.
  return !extents_.empty() && entry_extent_.Contains(address) ? &entry_extent_ : nullptr;
}

Result<> ExitFinder::Search::AddCode(Address address) {
  if (OwnExtent(address) == nullptr) {
    const Extent extent = table_.ExtentAround(address);
    if (!extent.Contains(address))
      return Fail("it runs on at {:#x}, which is in no known function", address);
    PMUD_TRY(AddExtent(extent));
  }
  pending_.push_back(address);
  return Ok{};
}

Result<> ExitFinder::Search::AddExtent(Extent extent) {
  if (extents_.size() == kMaxExtents)
    return Fail("it is spread over more than {} pieces", kMaxExtents);
  if (extents_.empty()) entry_extent_ = extent;
  extents_by_start_[extent.start] = extent;
  extents_.push_back(extent);
  return Ok{};
}

// In a stripped file without unwind information, such as musl's, no table lists the functions that
// lie between the exported ones. A jump there makes all of that stretch an extent.
Result<> ExitFinder::Search::AddUnlistedCode(Address destination) {
  const std::optional<Extent> range = table_.RangeBetweenStarts(destination);
  const bool is_listed = table_.ExtentAround(destination).Contains(destination);
  if (is_listed || !range || table_.HasUnwindInfo(range->start)) return Ok{};
  const Extent unlisted{table_.ExtentAround(range->start).end, range->end};
  return unlisted.start > range->start && unlisted.Contains(destination) ? AddExtent(unlisted)
                                                                         : Ok{};
}

Result<> ExitFinder::Search::TracePending() {
  while (!pending_.empty()) {
    const Address address = pending_.back();
    pending_.pop_back();
    PMUD_TRY(TraceFrom(address));
  }
  return Ok{};
}

// Goes on until the flow of control ends, or meets code that has been traced.
Result<> ExitFinder::Search::TraceFrom(Address at) {
  const Extent extent = *OwnExtent(at);
  JumpClues clues;
  bool is_after_call = false;
  // No function begins between `at` and this address.
  Address next_start = at;
  while (!seen_.contains(at)) {
    const std::optional<Instruction> instruction = At(at);
    // A call may never return, so what comes after it need not be code.
    if (is_after_call && (!instruction || !extent.Contains(at))) return Ok{};
    if (!instruction) return Fail("the bytes at {:#x} are no instruction", at);
    if (!extent.Contains(at) && !instruction->does_nothing) {
      body_.set_falls_through(true);
      return AddCode(at);
    }
    if (at >= next_start) {
      // The other function's entry may be probed too, and must not take this for a new call.
      if (at != entry_extent_.start && IsNamedEntry(at)) body_.set_falls_through(true);
      next_start = table_.RangeBetweenStarts(at).value_or(extent).end;
    }
    seen_[at] = instruction->end;
    clues.Add(*instruction);
    PMUD_ASSIGN(const Path path, Visit(*instruction, extent, clues));
    if (path == Path::kEnds) break;
    if (!instruction->does_nothing) is_after_call = instruction->flow == Flow::kCall;
    if (instruction->flow != Flow::kNext) clues = {};
    at = instruction->end;
  }
  return Ok{};
}

Result<ExitFinder::Search::Path> ExitFinder::Search::Visit(const Instruction& instruction,
                                                           Extent extent, const JumpClues& clues) {
  if (instruction.refers_to) {
    referenced_.insert(*instruction.refers_to);
    if (instruction.reads_memory) read_as_data_.insert(*instruction.refers_to);
    if (instruction.sets_return_address) return_addresses_.insert(*instruction.refers_to);
  }
  if (instruction.table) referenced_.insert(*instruction.table);
  if (const std::optional<HardenedExit> hardened = AsHardenedExit(instruction)) {
    PMUD_TRY(VisitHardenedExit(instruction, *hardened, extent, clues));
    return Path::kEnds;
  }
  switch (instruction.flow) {
    case Flow::kNext:
      return Path::kGoesOn;
    case Flow::kCall:
      has_call_ = true;
      return VisitCall(instruction, extent);
    case Flow::kJump:
      PMUD_TRY(VisitJump(instruction, extent, clues));
      return instruction.taken_when == Instruction::kAlways ? Path::kEnds : Path::kGoesOn;
    case Flow::kIndirectJump:
      PMUD_TRY(VisitIndirectJump(instruction, extent, clues));
      break;
    case Flow::kReturn:
      PMUD_TRY(AddExit(instruction, sym::Exit::KIND_RETURN));
      break;
    case Flow::kStop:
      break;
  }
  return Path::kEnds;
}

// Hand-written code may call a label further on in the same function, and pop the return address
// there. That is a way to get the address of the data that the call skips.
Result<ExitFinder::Search::Path> ExitFinder::Search::VisitCall(const Instruction& call,
                                                               Extent extent) {
  const Address callee = call.destination.value_or(0);
  const bool calls_own_label = callee > call.end && extent.Contains(callee) && !IsEntry(callee);
  if (!calls_own_label) return Path::kGoesOn;
  const std::optional<Instruction> first = At(callee);
  if (first && first->mnemonic == "pop") {
    read_as_data_.insert(call.end);
    pending_.push_back(callee);
    return Path::kEnds;
  }
  if (!HasSize(extent)) return Path::kGoesOn;
  return Fail("it calls into itself at {:#x}, and may use what follows as data", call.address);
}

// Decides whether a direct jump is an exit, or leads to more of this function.
Result<> ExitFinder::Search::VisitJump(const Instruction& jump, Extent extent,
                                       const JumpClues& clues) {
  const Address destination = *jump.destination;
  if (destination == head_) PMUD_TRY(AddExit(jump, sym::Exit::KIND_LOOP));
  if (OwnExtent(destination) != nullptr) return AddCode(destination);

  // A jump to a thunk does what the thunk does. The jump is the better site, since all functions
  // share the thunk. But the probe for a return cannot test a condition.
  if (const std::optional<HardenedExit> thunk = HardenedExitAt(finder_.file_, destination)) {
    const bool is_conditional_return =
        thunk->kind == HardenedExit::Kind::kReturn && jump.taken_when != Instruction::kAlways;
    if (is_conditional_return) return AddReturnThunk(destination);
    return VisitHardenedExit(jump, *thunk, extent, clues);
  }

  // A tail call comes only after the frame has been taken down.
  if (finder_.has_frame_(jump.address)) {
    PMUD_TRY(AddUnlistedCode(destination));
    return AddCode(destination);
  }

  const bool is_named = table_.SymbolAround(destination) != nullptr;
  const std::optional<Address> got_entry =
      GotEntryOfStub(finder_.file_.CodeAt(destination), destination);
  if (got_entry && !is_named)
    return AddJumpExit(jump, RelativeTo(jump, *got_entry), Destination::kLoaded);
  PMUD_TRY(AddUnlistedCode(destination));
  if (!IsEntry(destination) || !finder_.file_.OffsetOf(destination)) return AddCode(destination);
  if (!is_named) unnamed_destinations_.insert(destination);
  return AddJumpExit(jump, RelativeTo(jump, destination), Destination::kComputed);
}

// Decides whether an indirect jump may be a tail call, or belongs to a switch.
Result<> ExitFinder::Search::VisitIndirectJump(const Instruction& jump, Extent extent,
                                               const JumpClues& clues) {
  if (!jump.refers_to) may_have_switch_ = true;
  const std::optional<uint32_t> base = jump.indirect_destination.base;
  const bool adds_offset = !jump.loads_destination && base && clues.added_to.contains(*base);
  const bool looks_like_switch = jump.is_switch || adds_offset;
  // A jump with a frame stays in the function. But some compilers leave epilogues out of the unwind
  // tables, which then show a frame that the code has just released.
  const bool stays_inside =
      finder_.has_frame_(jump.address) && (looks_like_switch || !clues.releases_stack);
  if (stays_inside) return Ok{};
  if (looks_like_switch) {
    frameless_switches_.push_back({jump, extent});
    return Ok{};
  }
  if (clues.table && !ReadTable(*clues.table).empty()) return Ok{};
  return AddIndirectJumpExit(jump, extent);
}

std::optional<HardenedExit> ExitFinder::Search::AsHardenedExit(
    const Instruction& instruction) const {
  const bool may_begin_one = instruction.flow == Flow::kCall || instruction.releases_stack ||
                             instruction.mnemonic == "push";
  if (!may_begin_one) return std::nullopt;
  return HardenedExitAt(finder_.file_, instruction.address);
}

// `site` begins the sequence, or jumps to it. It is treated as the plain return or jump.
Result<> ExitFinder::Search::VisitHardenedExit(Instruction site, const HardenedExit& hardened,
                                               Extent extent, const JumpClues& clues) {
  if (hardened.kind == HardenedExit::Kind::kUnknown)
    return Fail("the retpoline at {:#x} is of a form that pmud does not know", site.address);
  if (site.flow != Flow::kJump) {
    site.taken_when = Instruction::kAlways;
    rests_of_hardened_exits_.insert(site.end);
  }
  if (hardened.kind == HardenedExit::Kind::kReturn) return AddExit(site, sym::Exit::KIND_RETURN);
  site.indirect_destination = {.base = hardened.destination_register};
  return VisitIndirectJump(site, extent, clues);
}

Result<> ExitFinder::Search::AddExit(const Instruction& instruction, sym::Exit::Kind kind) {
  std::string_view problem = instruction.hazard;
  if (problem.empty() && kind != sym::Exit::KIND_RETURN && instruction.taken_when == 0)
    problem = "pmud cannot tell when that jumps";
  if (!problem.empty()) {
    return Fail("it leaves by the {} at {:#x}, and {}", instruction.mnemonic, instruction.address,
                problem);
  }
  sym::Exit& exit = *body_.add_exits();
  exit.set_kind(kind);
  exit.set_offset(static_cast<uint64_t>(*finder_.file_.OffsetOf(instruction.address)));
  exit.set_is_stepped(!instruction.is_emulated);
  exit.set_taken_when(instruction.taken_when);
  exit.set_tested(instruction.tested_register);
  exit.set_tested_bits(instruction.tested_bits);
  exits_.push_back(instruction.address);
  return Ok{};
}

// Also tells the probe how to compute where the jump leads.
Result<> ExitFinder::Search::AddJumpExit(const Instruction& jump, const Sum& sum,
                                         Destination destination) {
  PMUD_TRY(AddExit(jump, sym::Exit::KIND_JUMP));
  sym::Exit& exit = last_exit();
  exit.set_base(sum.base.value_or(PMUD_REGISTER_ZERO));
  exit.set_index(sum.index.value_or(PMUD_REGISTER_ZERO));
  exit.set_scale(sum.scale);
  exit.set_displacement(sum.displacement);
  exit.set_loads_target(destination == Destination::kLoaded);
  if (sum.base != kRegisters.pc) return Ok{};

  // The address is fixed, so the daemon can probe the next function before any call gets there.
  const Address address = jump.address + sum.displacement;
  if (destination == Destination::kComputed) {
    exit.set_target(static_cast<uint64_t>(*finder_.file_.OffsetOf(address)));
  } else if (const auto found = finder_.got_.find(address); found != finder_.got_.end()) {
    const GotEntry& entry = found->second;
    exit.set_import(std::string(entry.function));
    if (entry.unbound != 0) exit.set_unbound(Distance(jump.address, entry.unbound));
  }
  return Ok{};
}

// The jump may still be that of a switch. So the probe gets the function's extent, and takes a
// destination inside it for no exit.
Result<> ExitFinder::Search::AddIndirectJumpExit(const Instruction& jump, Extent extent) {
  PMUD_TRY(AddJumpExit(jump, jump.indirect_destination,
                       jump.loads_destination ? Destination::kLoaded : Destination::kComputed));
  if (jump.refers_to) return Ok{};
  // The first byte is left out, since a jump there is a new call.
  last_exit().set_own_start(Distance(jump.address, extent.start + 1));
  last_exit().set_own_end(Distance(jump.address, extent.end));
  return Ok{};
}

// Probes the shared thunk itself, once.
Result<> ExitFinder::Search::AddReturnThunk(Address thunk) {
  const std::optional<Instruction> first = At(thunk);
  if (!first || seen_.contains(thunk)) return Ok{};
  seen_[thunk] = first->end;
  return AddExit(*first, sym::Exit::KIND_RETURN);
}

// Whether a function begins there, and not merely a cold fragment of one.
bool ExitFinder::Search::IsEntry(Address address) const {
  if (!table_.IsFunctionStart(address)) return false;
  const Symbol* symbol = table_.SymbolAround(address);
  return symbol == nullptr || !symbol->is_cold_fragment;
}

bool ExitFinder::Search::IsNamedEntry(Address address) const {
  return IsEntry(address) && !table_.SymbolsAt(address).empty();
}

// Whether a symbol gives the extent's size. If not, the extent may hold further functions.
bool ExitFinder::Search::HasSize(Extent extent) const {
  const Symbol* symbol = table_.SymbolAround(extent.start);
  return symbol != nullptr && symbol->size != 0;
}

Result<> ExitFinder::Search::ConfirmExits() {
  std::sort(exits_.begin(), exits_.end());
  for (const Address exit : exits_) {
    const auto own = seen_.find(exit);
    const bool overlaps_previous = own != seen_.begin() && std::prev(own)->second > exit;
    if (overlaps_previous) return Fail("its exit at {:#x} lies inside another instruction", exit);
    if (read_as_data_.contains(exit)) return Fail("it reads its exit at {:#x} as data", exit);
    const Result<> checked = finder_.check_.CheckInstruction(exit);
    // The rest of the message is advice, and the daemon adds its own.
    if (!checked.ok()) return Error{FirstSentence(checked.error().message)};
  }
  return Ok{};
}

}  // namespace pmud
