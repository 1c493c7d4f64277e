// The part of the search for exits that finds code to which no direct branch leads: the cases of a
// switch, catch blocks, and cold fragments.
#include <algorithm>

#include "symbolizer/names/source_name.h"
#include "symbolizer/sites/exit_search.h"

namespace pmud {

// It may be that only an exception leads to a cold fragment, so they are found by name.
Result<> ExitFinder::Search::AddColdFragments(const Symbol& function) {
  name_ = WithoutCompilerSuffix(function.name);
  const auto [first, last] = finder_.cold_fragments_.equal_range(function.name);
  std::set<std::string_view> names;
  for (auto fragment = first; fragment != last; ++fragment) {
    // Static functions of one name have fragments of one name, which cannot be told apart.
    const std::string_view name = table_.SymbolAround(fragment->second)->name;
    if (names.contains(name)) return Ok{};
    names.insert(name);
  }
  for (auto fragment = first; fragment != last; ++fragment) PMUD_TRY(AddCode(fragment->second));
  return Ok{};
}

// Whether a case of one of this function's switches could be at that address.
bool ExitFinder::Search::MayBeCase(Address destination, TableForm form) {
  if (OwnExtent(destination) != nullptr) return destination != entry_extent_.start;
  const Extent extent = table_.ExtentAround(destination);
  if (!extent.Contains(destination)) return false;
  if (!finder_.check_.CheckInstruction(destination).ok()) return false;
  // Bytes that are no table hardly ever give the very start of a function, when read as offsets.
  if (form == TableForm::kOffsets && destination == extent.start) return true;
  if (const Symbol* symbol = table_.SymbolAround(destination))
    return symbol->is_cold_fragment && WithoutCompilerSuffix(symbol->name) == name_;
  // Code that already has a frame at its start is not a function, but a fragment of one.
  return finder_.has_frame_(extent.start) || unnamed_destinations_.contains(extent.start);
}

std::vector<Address> ExitFinder::Search::ReadTable(Address table) {
  const auto may_be_case = [this](Address destination, TableForm form) {
    return MayBeCase(destination, form);
  };
  return ReadJumpTable(finder_.file_, finder_.relocations_, table, may_be_case);
}

// Adds the start of each new extent that a jump table leads into. TraceGaps then finds the cases in
// it, since a table's entry is never trusted to be an instruction.
Result<> ExitFinder::Search::AddCasesInOtherExtents() {
  if (!may_have_switch_) return Ok{};
  for (const Address table : referenced_) {
    // An address in the function's own code is a label, from which a table's offsets count.
    if (OwnExtent(table) != nullptr) has_jump_table_ = true;
    if (tables_read_.contains(table)) continue;
    tables_read_.insert(table);
    for (const Address destination : ReadTable(table)) {
      has_jump_table_ = true;
      if (OwnExtent(destination) == nullptr)
        PMUD_TRY(AddCode(table_.ExtentAround(destination).start));
    }
  }
  return Ok{};
}

// Without a table or a label, nothing shows that such a jump stays in the function.
Result<> ExitFinder::Search::ProbeSwitchesWithoutTable() {
  if (has_jump_table_) return Ok{};
  for (const auto& [jump, extent] : frameless_switches_)
    PMUD_TRY(AddIndirectJumpExit(jump, extent));
  return Ok{};
}

// Some linkers fill the room between functions with zeros, which would decode as instructions.
bool ExitFinder::Search::IsZeroFilled(Extent gap) const {
  return IsAllZeros(finder_.file_.CodeIn(gap));
}

bool ExitFinder::Search::HasAny(const std::set<Address>& addresses, Extent span) {
  return addresses.lower_bound(span.start) != addresses.lower_bound(span.end);
}

// Whether the function reads some of the gap, as a constant or as a jump table.
bool ExitFinder::Search::HoldsData(Extent gap) {
  if (HasAny(read_as_data_, gap)) return true;
  for (auto at = referenced_.lower_bound(gap.start); at != referenced_.end() && *at < gap.end;
       ++at) {
    if (!ReadTable(*at).empty()) return true;
  }
  return false;
}

// Whether instructions fill the gap exactly, but for any zeros at its end.
bool ExitFinder::Search::Decodes(Extent gap) const {
  Address at = gap.start;
  while (at < gap.end) {
    if (IsZeroFilled({at, gap.end})) return true;
    const std::optional<Instruction> instruction = DecodeFlow(finder_.file_.CodeAt(at), at);
    if (!instruction) return false;
    at = instruction->end;
  }
  return at == gap.end;
}

bool ExitFinder::Search::IsCode(Extent gap) {
  // Only a switch has a use for the address of a label. Without one, such an address is of data.
  if (!may_have_switch_ && HasAny(referenced_, gap)) return false;
  return !HoldsData(gap) && Decodes(gap);
}

// A hardened exit ends with a return or a jump that is no exit of its own. This returns the address
// after that.
Address ExitFinder::Search::SkipRestOfHardenedExit(Extent gap) const {
  Address at = gap.start;
  while (at < gap.end) {
    const std::optional<Instruction> instruction = At(at);
    if (!instruction) return gap.end;
    at = instruction->end;
    if (instruction->flow == Instruction::Flow::kReturn ||
        instruction->flow == Instruction::Flow::kIndirectJump)
      break;
  }
  return at;
}

// Whether control may come to code that no direct branch leads to: by a switch, by an exception out
// of a call, or in Go by recovering from a panic.
bool ExitFinder::Search::MayBeEnteredIndirectly(Extent extent) const {
  if (may_have_switch_) return true;
  return has_call_ && (body_.is_go() || finder_.landing_pads_.MayBeIn(extent));
}

// Refuses a function that takes the address of a gap which looks like code. That may be a constant,
// or a label that a callee jumps back to, and either guess could be wrong. But a return
// address that leads straight to a return is code: swapcontext resumes that way on arm64.
Result<> ExitFinder::Search::CheckReferencedGaps(Extent extent) {
  for (auto it = referenced_.lower_bound(extent.start); it != referenced_.end() && *it < extent.end;
       ++it) {
    const Address address = *it;
    const auto next = seen_.upper_bound(address);
    const bool is_seen = next != seen_.begin() && std::prev(next)->second > address;
    if (is_seen || !HasSize(extent)) continue;
    if (read_as_data_.contains(address) || IsEntry(address)) continue;
    const Extent gap{address, next == seen_.end() ? extent.end : std::min(next->first, extent.end)};
    if (!Decodes(gap) || HoldsData(gap)) continue;
    if (!return_addresses_.contains(address) || !finder_.sites_.RunsStraightToReturn(gap))
      return Fail("it takes the address {:#x}, which may be that of code or of data", address);
    pending_.push_back(address);
    PMUD_TRY(TracePending());
  }
  return Ok{};
}

// Walks through the extent, and traces each gap that holds code.
Result<> ExitFinder::Search::TraceGaps(Extent extent) {
  if (!MayBeEnteredIndirectly(extent)) return has_call_ ? CheckReferencedGaps(extent) : Ok{};
  // Tracing may use up only a part of a gap. What is left of it need not be tested again.
  Address known_code_end = 0;
  Address at = extent.start;
  while (at < extent.end) {
    const auto next = seen_.lower_bound(at);
    const Extent gap{at, next == seen_.end() ? extent.end : std::min(next->first, extent.end)};
    if (gap.start == gap.end) {
      at = next->second;  // This instruction has been traced.
    } else if (IsZeroFilled(gap)) {
      at = gap.end;
    } else if (rests_of_hardened_exits_.contains(at)) {
      at = SkipRestOfHardenedExit(gap);
    } else if (at >= known_code_end && !IsCode(gap)) {
      if (may_have_switch_)
        return Fail("it has a switch, and data among its instructions at {:#x}", at);
      at = gap.end;
    } else {
      known_code_end = std::max(known_code_end, gap.end);
      const std::optional<Instruction> first = At(at);
      if (first && first->does_nothing) {
        at = first->end;
        continue;
      }
      // This marks `at` as seen, so the next round moves on.
      pending_.push_back(at);
      PMUD_TRY(TracePending());
    }
  }
  return Ok{};
}

}  // namespace pmud
