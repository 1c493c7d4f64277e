// The part of the search for exits that finds cases, catch blocks and cold parts.
#include <algorithm>

#include "symbolizer/names/source_name.h"
#include "symbolizer/sites/exit_search.h"

namespace pmud {

// Only an exception may lead to one, so they are found by name.
Result<> BodyPlanner::Search::EnterColdParts(const Symbol& function) {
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

// Whether a case of one of this function's switches could be there.
bool BodyPlanner::Search::MayBeCase(Address target, TableForm form) {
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

std::vector<Address> BodyPlanner::Search::ReadTable(Address table) {
  return ReadJumpTable(planner_.file_, planner_.relocations_, table,
                       [this](Address target, TableForm form) { return MayBeCase(target, form); });
}

// Cases in pieces of their own. FillGaps finds the others, and the rest of each piece.
Result<> BodyPlanner::Search::EnterTableTargets() {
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
Result<> BodyPlanner::Search::ProbeSwitchesWithoutTable() {
  if (has_table_) return Ok{};
  for (const auto& [jump, extent] : frameless_switches_) PMUD_TRY(AddIndirectJump(jump, extent));
  return Ok{};
}

// Some linkers fill the room between functions with zeros, which would decode.
bool BodyPlanner::Search::IsFilling(Extent gap) const {
  return IsAllZeros(planner_.file_.CodeAt(gap.start).substr(0, gap.end - gap.start));
}

bool BodyPlanner::Search::HasAny(const std::set<Address>& addresses, Extent span) {
  return addresses.lower_bound(span.start) != addresses.lower_bound(span.end);
}

// Whether the function reads some of it, as a constant or as a jump table.
bool BodyPlanner::Search::HoldsData(Extent gap) {
  if (HasAny(loaded_, gap)) return true;
  for (auto at = data_.lower_bound(gap.start); at != data_.end() && *at < gap.end; ++at) {
    if (!ReadTable(*at).empty()) return true;
  }
  return false;
}

bool BodyPlanner::Search::Decodes(Extent gap) const {
  while (gap.start < gap.end) {
    if (IsFilling(gap)) return true;
    const std::optional<Instruction> instruction =
        DecodeFlow(planner_.file_.CodeAt(gap.start), gap.start);
    if (!instruction) return false;
    gap.start = instruction->end;
  }
  return gap.start == gap.end;
}

bool BodyPlanner::Search::IsCode(Extent gap) {
  // Only a switch has a use for the address of a label.
  if (!may_switch_ && HasAny(data_, gap)) return false;
  return !HoldsData(gap) && Decodes(gap);
}

// The rest of a disguised exit ends with a return or a jump that is no exit of its own.
Address BodyPlanner::Search::SkipDisguise(Extent gap) const {
  while (gap.start < gap.end) {
    const std::optional<Instruction> instruction = At(gap.start);
    if (!instruction) return gap.end;
    gap.start = instruction->end;
    if (instruction->flow == Instruction::Flow::kReturn ||
        instruction->flow == Instruction::Flow::kIndirectJump)
      break;
  }
  return gap.start;
}

// Whether control may come to code that no branch leads to. Go recovers from a panic at such
// code.
bool BodyPlanner::Search::HasHiddenEntries(Extent extent) const {
  if (may_switch_) return true;
  return has_call_ && (body_.is_go() || planner_.landing_pads_.MayBeIn(extent));
}

// The function takes the address of these bytes. They may be a constant, or a label that a callee
// jumps back to.
Result<> BodyPlanner::Search::CheckReferencedGaps(Extent extent) {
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

Result<> BodyPlanner::Search::FillGaps(Extent extent) {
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
      if (may_switch_) return Fail("it has a switch, and data among its instructions at {:#x}", at);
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

}  // namespace pmud
