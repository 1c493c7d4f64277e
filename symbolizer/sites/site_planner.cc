#include "symbolizer/sites/site_planner.h"

#include <algorithm>

#include "common/bytes.h"
#include "symbolizer/names/go_module.h"
#include "symbolizer/sites/jump_tables.h"

namespace pmud {

SitePlanner::SitePlanner(const ElfFile& file, const SymbolTable& table, const GoTable& go_table,
                         Relocations& relocations, SiteCheck& check)
    : file_(file),
      table_(table),
      go_table_(go_table),
      relocations_(relocations),
      check_(check),
      is_go_(IsGoFile(file)) {}

bool SitePlanner::IsGoCode(Address address) const {
  return go_table_.functions().empty() ? is_go_ : go_table_.IsGoCode(address);
}

Result<EntrySite> SitePlanner::Plan(Extent function, Calls calls) {
  const auto [plan, is_new] = plans_.try_emplace({function.start, calls});
  if (is_new) plan->second = Choose(function, calls);
  return plan->second;
}

Result<EntrySite> SitePlanner::Choose(Extent function, Calls calls) {
  PMUD_TRY(check_.CheckFunction(function.start));
  // Go restarts a function after growing its stack. What follows the check runs once a call.
  const std::optional<Instruction> after_check = AfterGoStackCheck(function);
  const std::optional<Instruction> first = after_check ? after_check : At(function.start, function);
  if (!first)
    return Fail("it does not begin with a valid instruction. Probe a function that calls it.");

  const Address site = first->is_emulated ? first->address : MoveForward(*first, function, calls);
  if (site == first->address && !first->hazard.empty()) {
    return Fail(
        "it begins with {}, and {}. No later instruction sees exactly the same calls. Probe a "
        "function that calls it, or an instruction further in, as FUNCTION+OFFSET.",
        first->mnemonic, first->hazard);
  }
  PMUD_TRY(check_.CheckInstruction(site));
  EntrySite entry{
      .address = site, .may_repeat = JumpsBackTo(first->address, function), .head = first->address};
  for (std::optional<Instruction> passed = first; passed && passed->address < site;
       passed = At(passed->end, function)) {
    entry.stack_growth += passed->stack_growth;
  }
  return entry;
}

bool SitePlanner::HasSafeEntry(Extent function) {
  if (is_go_) return false;
  const std::optional<Instruction> first = At(function.start, function);
  return first && first->hazard.empty() && check_.CheckFunction(function.start).ok();
}

Result<Address> SitePlanner::PlanInside(Address address) {
  const std::optional<Instruction> around = InstructionAround(address);
  const Extent function = table_.ExtentAround(address);
  if (!around || !function.Contains(address)) {
    return Fail(
        "it is in no known function, so pmud cannot tell that an instruction begins there.");
  }
  if (around->address != address) {
    return Fail(
        "it is inside the instruction at {:#x}, where a probe would corrupt the program. "
        "The next one is at {:#x}.",
        around->address, around->end);
  }
  const std::optional<Instruction> first = At(address, function);
  std::optional<Instruction> site = first;
  while (site && !site->hazard.empty() && site->keeps_arguments &&
         site->end - address <= kMaxMoveBytes) {
    site = At(site->end, function);
  }
  if (site && site->hazard.empty() &&
      (site->address == address || IsStraight({address, site->address}, function))) {
    PMUD_TRY(check_.CheckInstruction(site->address));
    return site->address;
  }
  return Fail("it is at {}, and {}. No later instruction sees exactly the same hits.",
              first ? first->mnemonic : "no instruction",
              first ? first->hazard : "cannot be decoded");
}

bool SitePlanner::IsStraight(Extent span, Extent function) {
  for (Address at = function.start; at < function.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(file_.CodeAt(at), at);
    if (!instruction || instruction->flow == Instruction::Flow::kIndirectJump) return false;
    const std::optional<Address> destination = instruction->destination;
    if (destination && *destination > span.start && *destination <= span.end) return false;
    at = instruction->end;
  }
  // A cold fragment jumps back from far away.
  if (!all_long_branches_) all_long_branches_ = file_.FindLongBranches();
  const std::vector<PossibleBranch>& far = *all_long_branches_;
  const auto first = std::lower_bound(far.begin(), far.end(), PossibleBranch{span.start + 1, 0});
  const auto last = std::lower_bound(far.begin(), far.end(), PossibleBranch{span.end + 1, 0});
  return std::none_of(first, last,
                      [this](const PossibleBranch& branch) { return MayBeReal(branch); });
}

// What cannot be decoded may be a branch.
bool SitePlanner::MayBeReal(const PossibleBranch& branch) const {
  const std::optional<Instruction> source = InstructionAround(branch.source);
  return !source || source->destination == branch.destination;
}

std::optional<Instruction> SitePlanner::At(Address address, Extent function) const {
  if (!function.Contains(address)) return std::nullopt;
  std::optional<Instruction> instruction =
      Decode(file_.CodeAt(address), address, IsGoCode(address));
  if (instruction && check_.IsRelocated(*instruction)) {
    instruction->hazard = kRelocatedHazard;
    instruction->is_emulated = false;
  }
  return instruction;
}

std::optional<Instruction> SitePlanner::AfterGoStackCheck(Extent function) const {
  // A function with a large frame first works out its new stack pointer.
  constexpr int kMaxBeforeCheck = 6;
  if (!is_go_) return std::nullopt;
  std::optional<Instruction> next = At(function.start, function);
  for (int i = 0; next && i < kMaxBeforeCheck; ++i) {
    const bool is_check = next->is_go_stack_check;
    next = At(next->end, function);
    if (is_check && next && next->flow == Instruction::Flow::kJump) return At(next->end, function);
  }
  return std::nullopt;
}

// Returns the first emulated instruction within reach, or else the first safe one. If there is
// neither, it returns the address of `first`.
Address SitePlanner::MoveForward(const Instruction& first, Extent function, Calls calls) {
  const std::vector<Candidate> candidates = FindCandidates(first, function, calls);
  if (candidates.empty()) return first.address;

  const Address side_entry =
      FirstSideEntry({first.address + 1, candidates.back().instruction.address + 1});
  for (auto candidate = candidates.rbegin(); candidate != candidates.rend(); ++candidate) {
    const Address address = candidate->instruction.address;
    if (address < side_entry && !MayBeCaseLabel(*candidate, first, function)) return address;
  }
  return first.address;
}

// There are at most two, and the better one is last: the first safe instruction, if `first` is not
// safe, and the first emulated one.
std::vector<SitePlanner::Candidate> SitePlanner::FindCandidates(const Instruction& first,
                                                                Extent function,
                                                                Calls calls) const {
  std::vector<Candidate> candidates;
  bool has_safe_site = first.hazard.empty();
  bool did_work = false;
  for (Instruction current = first; current.keeps_arguments && !current.is_emulated;) {
    // A bad pointer would stop the call before the site. Only safety is worth that, not speed.
    if (current.reads_memory && has_safe_site) break;
    if (!current.does_nothing) did_work = true;
    const std::optional<Instruction> next = At(current.end, function);
    const uint64_t most_bytes = did_work ? kMaxMoveBytes : kMaxDistanceBytes;
    if (!next || next->address - function.start > most_bytes) break;
    current = *next;
    const bool is_avoided = calls == Calls::kAreAvoided && current.flow == Instruction::Flow::kCall;
    if (is_avoided && has_safe_site) break;
    if (current.is_emulated || (!has_safe_site && current.hazard.empty())) {
      candidates.push_back({.instruction = current, .is_after_real_work = did_work});
      has_safe_site = true;
    }
  }
  return candidates;
}

// Whether an indirect jump of the function could lead to the candidate, which would be a false hit.
bool SitePlanner::MayBeCaseLabel(const Candidate& candidate, const Instruction& first,
                                 Extent function) {
  // A jump table can lead anywhere in the body, though not to the push that begins a prologue.
  if (!candidate.is_after_real_work && candidate.instruction.mnemonic == "push") return false;
  if (!HasIndirectJump(function)) return false;
  // The tables are worth reading only where padding is all that stands in the way of a safe site.
  if (candidate.is_after_real_work || first.hazard.empty()) return true;
  return IsInJumpTable(candidate.instruction.address, function);
}

bool SitePlanner::HasSideEntry(Extent move, Extent function) {
  const auto [known, is_new] = side_entries_.try_emplace({move.start, move.end});
  if (!is_new) return known->second;
  const Extent span{move.start + 1, move.end + 1};
  known->second = FirstSideEntry(span) < span.end ||
                  (HasIndirectJump(function) && MayJumpIndirectlyInto(span, function));
  return known->second;
}

// The destination of an indirect jump is stored as a pointer, or in a table of offsets, or is
// computed from the address of some other label of the function.
bool SitePlanner::MayJumpIndirectlyInto(Extent span, Extent function) {
  const auto pointer = PointersPastEntries().lower_bound(span.start);
  if (pointer != PointersPastEntries().end() && span.Contains(*pointer)) return true;

  const auto is_offset_of_code = [this](Address destination, TableForm form) {
    return form == TableForm::kOffsets && !file_.CodeAt(destination).empty();
  };
  for (Address at = function.start; at < function.end;) {
    const std::optional<Instruction> instruction = At(at, function);
    if (!instruction) return true;
    at = instruction->end;
    if (!instruction->refers_to) continue;
    if (function.Contains(*instruction->refers_to)) return true;
    for (const Address destination :
         ReadJumpTable(file_, relocations_, *instruction->refers_to, is_offset_of_code)) {
      if (span.Contains(destination)) return true;
    }
  }
  return false;
}

Address SitePlanner::FirstSideEntry(Extent span) {
  // Another function may begin inside this one.
  Address first = std::min(span.end, table_.RangeBetweenStarts(span.start - 1).value_or(span).end);

  // Short branches can come only from nearby, and long ones from anywhere.
  Address near = span.start - std::min(span.start, kShortReachBytes);
  while (file_.CodeAt(near).empty() && near < span.start) ++near;
  std::vector<PossibleBranch> branches = FindPossibleBranches(
      file_.CodeAt(near).substr(0, span.end + kShortReachBytes - near), near, Reach::kShort);
  const std::vector<PossibleBranch>& far = LongBranchesPastEntries();
  branches.insert(branches.end(),
                  std::lower_bound(far.begin(), far.end(), PossibleBranch{span.start, 0}),
                  std::lower_bound(far.begin(), far.end(), PossibleBranch{span.end, 0}));

  for (const PossibleBranch& branch : branches) {
    if (!span.Contains(branch.destination) || branch.destination >= first) continue;
    if (MayBeReal(branch)) first = branch.destination;
  }
  return first;
}

bool SitePlanner::JumpsBackTo(Address entry, Extent function) const {
  const std::string_view code = file_.CodeIn({entry, function.end});
  for (const Reach reach : {Reach::kShort, Reach::kLong}) {
    const std::string_view bytes = reach == Reach::kShort ? code.substr(0, kShortReachBytes) : code;
    for (const PossibleBranch& branch : FindPossibleBranches(bytes, entry, reach)) {
      if (branch.destination != entry) continue;
      const std::optional<Instruction> source = InstructionAround(branch.source);
      if (source && source->destination == entry && source->flow == Instruction::Flow::kJump)
        return true;
    }
  }
  return false;
}

bool SitePlanner::HasIndirectJump(Extent function) const {
  for (Address at = function.start; at < function.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(file_.CodeAt(at), at);
    if (!instruction || instruction->flow == Instruction::Flow::kIndirectJump) return true;
    at = instruction->end;
  }
  return false;
}

bool SitePlanner::IsInJumpTable(Address address, Extent function) {
  const auto is_code = [this](Address destination, TableForm /*form*/) {
    return !file_.CodeAt(destination).empty();
  };
  for (Address at = function.start; at < function.end;) {
    const std::optional<Instruction> instruction = At(at, function);
    if (!instruction || instruction->refers_to == address) return true;
    for (const std::optional<Address> table : {instruction->refers_to, instruction->table}) {
      if (!table) continue;
      const std::vector<Address> destinations = ReadJumpTable(file_, relocations_, *table, is_code);
      if (std::find(destinations.begin(), destinations.end(), address) != destinations.end())
        return true;
    }
    at = instruction->end;
  }
  return false;
}

std::optional<Instruction> SitePlanner::InstructionAround(Address address) const {
  const std::optional<Extent> range = table_.RangeBetweenStarts(address);
  if (!range) return std::nullopt;
  for (Address at = range->start;;) {
    std::optional<Instruction> instruction = DecodeFlow(file_.CodeAt(at), at);
    if (!instruction || instruction->end > address) return instruction;
    at = instruction->end;
  }
}

bool SitePlanner::RunsStraightToReturn(Extent code) const {
  for (Address at = code.start; at < code.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(file_.CodeAt(at), at);
    if (!instruction) return false;
    if (instruction->flow != Instruction::Flow::kNext)
      return instruction->flow == Instruction::Flow::kReturn;
    at = instruction->end;
  }
  return false;
}

bool SitePlanner::IsJustPastEntry(Address address) const {
  const std::vector<Address>& starts = table_.function_starts();
  if (starts.empty() || address <= starts.front() || address > starts.back() + kMaxDistanceBytes)
    return false;
  const auto next = std::lower_bound(starts.begin(), starts.end(), address);
  const bool is_start = next != starts.end() && *next == address;
  return !is_start && address - *std::prev(next) <= kMaxDistanceBytes;
}

// Makes one pass over all that the file loads. A pointer is there either as it is, or as the addend
// of its relocation. Some of the result are only numbers that look like pointers.
const std::set<Address>& SitePlanner::PointersPastEntries() {
  if (pointers_) return *pointers_;
  pointers_.emplace();
  for (const Segment& segment : file_.segments()) {
    for (size_t at = segment.FirstAlignedOffset(); at + sizeof(Address) <= segment.bytes.size();
         at += sizeof(Address)) {
      const auto word = Load<Address>(&segment.bytes[at]);
      if (IsJustPastEntry(word)) pointers_->insert(word);
    }
  }
  return *pointers_;
}

const std::vector<PossibleBranch>& SitePlanner::LongBranchesPastEntries() {
  if (long_branches_) return *long_branches_;
  const auto is_past_entry = [this](Address address) { return IsJustPastEntry(address); };
  return long_branches_.emplace(file_.FindLongBranches(is_past_entry));
}

}  // namespace pmud
