#include <algorithm>

#include "abi/agent.h"
#include "abi/arch.h"
#include "symbolizer/patches/window_planner.h"

namespace pmud {
namespace {

constexpr int kMaxDepth = 2;
constexpr size_t kMaxEnteringJumps = 32;
// How many instructions before the wanted one a window may begin.
constexpr int kMaxLeadingInstructions = 6;
constexpr size_t kMaxWindowBytes = 128;
constexpr int kMaxStage = 200;

// The kernel writes one page at a time, so only a write within one is all or nothing.
bool IsWithinPage(Address start, size_t bytes) {
  return start % PMUD_PAGE_BYTES + bytes <= PMUD_PAGE_BYTES;
}

}  // namespace

WindowPlanner::WindowPlanner(CodeMap& code, bool spares_calls, const std::vector<Extent>& taken)
    : code_(code), spares_calls_(spares_calls) {
  for (const Extent& range : taken) {
    for (Address byte = range.start; byte < range.end; ++byte) taken_bytes_.push_back(byte);
  }
  std::ranges::stable_sort(taken_bytes_);
}

// An endbr64 marks where an indirect branch may lead, so it should stay. It does nothing, and the
// next instruction has the same hits, unless a loop begins there.
Address WindowPlanner::PlaceForHook(Address address) {
  const MappedInstruction* instruction = code_.InstructionAt(address);
  if (instruction == nullptr || instruction->kind != MappedInstruction::Kind::kEndBranch)
    return address;
  const MappedInstruction* next = code_.After(*instruction);
  return next != nullptr && code_.EntriesOf(*next).empty() ? next->address : address;
}

Result<> WindowPlanner::Displace(Address address) {
  const MappedInstruction* instruction = code_.InstructionAt(address);
  if (instruction == nullptr || instruction->kind == MappedInstruction::Kind::kUnusedByte)
    return Fail("the code around {:#x} cannot be decoded with certainty", address);
  changes_.clear();
  if (Cover(*instruction, kMaxDepth)) return Ok{};

  const auto taken = std::ranges::lower_bound(taken_bytes_, address - (PMUD_JUMP_BYTES - 1));
  if (taken != taken_bytes_.end() && *taken < address + PMUD_JUMP_BYTES)
    return Fail("a uprobe or another patch is at {:#x}", *taken);
  if (instruction->kind == MappedInstruction::Kind::kFixed)
    return Fail("the instruction at {:#x} cannot run from another address", address);
  return Fail("there is no room for a jump at {:#x}, between the places where its code is entered",
              address);
}

std::optional<int> WindowPlanner::Cover(const MappedInstruction& instruction, int depth) {
  if (const PlannedWindow* window = WindowAround(instruction.address)) return window->last_stage;
  for (const int allowed_depth : std::set{0, depth}) {
    std::optional<int> stage =
        CoverWithJump(instruction, PMUD_JUMP_BYTES, allowed_depth, Calls::kStay);
    if (!stage) stage = ExtendWindowBefore(instruction, allowed_depth);
    if (!stage) stage = CoverWithJump(instruction, 0, allowed_depth, Calls::kStay);
    if (stage) return stage;
  }
  const std::optional<int> stage =
      CoverWithJump(instruction, PMUD_SHORT_JUMP_BYTES, depth, Calls::kStay);
  if (stage || spares_calls_) return stage;
  return CoverWithJump(instruction, PMUD_JUMP_BYTES, depth, Calls::kMayBeLast);
}

std::optional<int> WindowPlanner::CoverWithJump(const MappedInstruction& instruction,
                                                size_t jump_bytes, int depth, Calls calls) {
  const MappedInstruction* first = &instruction;
  for (int leading = 0; leading <= kMaxLeadingInstructions; ++leading) {
    const Instructions run = RunFrom(*first, instruction, jump_bytes, calls);
    if (!run.empty()) {
      const size_t change_count = changes_.size();
      if (const std::optional<int> stage = AddWindow(run, jump_bytes, depth)) return stage;
      RollBack(change_count);
    }
    first = code_.Before(*first);
    if (first == nullptr || !first->is_reached || !first->falls_through) break;
  }
  return std::nullopt;
}

bool WindowPlanner::MayDisplace(const MappedInstruction& instruction) {
  if (instruction.kind == MappedInstruction::Kind::kFixed) return false;
  const auto taken = std::ranges::lower_bound(taken_bytes_, instruction.address);
  if (taken != taken_bytes_.end() && *taken < instruction.end()) return false;
  return WindowAround(instruction.address) == nullptr && !code_.IsEnteredInside(instruction);
}

// Returns the shortest run from `first` that has `wanted` and is long enough, or else nothing.
WindowPlanner::Instructions WindowPlanner::RunFrom(const MappedInstruction& first,
                                                   const MappedInstruction& wanted,
                                                   size_t min_bytes, Calls calls) {
  using enum MappedInstruction::Kind;
  Instructions run;
  for (const MappedInstruction* next = &first; next != nullptr; next = code_.After(*next)) {
    if (!MayDisplace(*next) || (next->kind == kEndBranch && next != &wanted)) break;
    run.push_back(next);
    const bool is_enough = next->end() >= std::max(wanted.end(), first.address + min_bytes);
    if (next->kind == kDirectCall && !(is_enough && calls == Calls::kMayBeLast)) break;
    if (is_enough) return run;
  }
  return {};
}

std::optional<int> WindowPlanner::AddWindow(const Instructions& instructions, size_t jump_bytes,
                                            int depth) {
  const MappedInstruction& first = *instructions.front();
  PlannedWindow window{{first.address, instructions.back()->end()}, jump_bytes};
  if (!IsWithinPage(first.address, jump_bytes)) return std::nullopt;
  Instructions entered_only_by_jumps = instructions;
  if (jump_bytes > 0) {
    entered_only_by_jumps.erase(entered_only_by_jumps.begin());
  } else if (const MappedInstruction* before = code_.Before(first)) {
    if (before->falls_through) return std::nullopt;
  }

  Store(window);
  const std::optional<int> entries_stage =
      CoverEntries(entered_only_by_jumps, window.extent, depth);
  if (!entries_stage) return std::nullopt;
  window.stage = *entries_stage + 1;
  if (jump_bytes == PMUD_SHORT_JUMP_BYTES) {
    if (!AddHop(window)) return std::nullopt;
    window.stage = std::max(window.stage, window.hop_stage + 1);
  }
  if (window.stage > kMaxStage) return std::nullopt;
  window.last_stage = window.stage;
  Store(window);
  return window.last_stage;
}

std::optional<int> WindowPlanner::ExtendWindowBefore(const MappedInstruction& instruction,
                                                     int depth) {
  const MappedInstruction* first = &instruction;
  const PlannedWindow* found = nullptr;
  for (int leading = 0; found == nullptr; ++leading) {
    const MappedInstruction* before = code_.Before(*first);
    if (before == nullptr || leading > kMaxLeadingInstructions) return std::nullopt;
    found = WindowAround(before->address);
    if (found == nullptr) first = before;
  }
  PlannedWindow window = *found;
  const std::optional<int> earlier_stage = std::exchange(window.last_stage, std::nullopt);
  window.extent.end = instruction.end();
  const Instructions added = RunFrom(*first, instruction, 0, Calls::kStay);
  const bool is_too_long = window.extent.end - window.extent.start > kMaxWindowBytes;
  if (added.empty() || window.is_padding || !earlier_stage || is_too_long) return std::nullopt;

  const size_t change_count = changes_.size();
  Store(window);
  const std::optional<int> entries_stage = CoverEntries(added, window.extent, depth);
  if (!entries_stage) {
    RollBack(change_count);
    return std::nullopt;
  }
  window.last_stage = std::max(*earlier_stage, *entries_stage);
  Store(window);
  return window.last_stage;
}

// Displaces the jumps that lead to these instructions from outside their window. Returns the last
// stage that this takes, which is -1 if there are none.
std::optional<int> WindowPlanner::CoverEntries(const Instructions& instructions, Extent window,
                                               int depth) {
  std::vector<Address> jumps;
  for (const MappedInstruction* instruction : instructions) {
    const Entries& entries = code_.EntriesOf(*instruction);
    if (entries.has_fixed) return std::nullopt;
    for (const Address jump : entries.jumps) {
      if (!window.Contains(jump)) jumps.push_back(jump);
    }
  }
  if (jumps.size() > (depth > 0 ? kMaxEnteringJumps : 0)) return std::nullopt;
  int last_stage = -1;
  for (const Address jump : jumps) {
    const std::optional<int> stage = Cover(*code_.InstructionAt(jump), depth - 1);
    if (!stage) return std::nullopt;
    last_stage = std::max(last_stage, *stage);
  }
  return last_stage;
}

bool WindowPlanner::IsFreePadding(Address start) {
  for (Address byte = start; byte < start + PMUD_JUMP_BYTES; ++byte) {
    const MappedInstruction* unused = code_.InstructionAt(byte);
    if (unused == nullptr || unused->kind != MappedInstruction::Kind::kUnusedByte) return false;
    if (!MayDisplace(*unused) || !code_.EntriesOf(*unused).empty()) return false;
  }
  return true;
}

// This searches downwards, because the start of some padding may be needed by the return before it.
bool WindowPlanner::AddHop(PlannedWindow& window) {
  const Address after_jump = window.extent.start + PMUD_SHORT_JUMP_BYTES;
  const Address highest = after_jump + INT8_MAX;
  const Address lowest = after_jump - std::min<Address>(after_jump - 1, -INT8_MIN);
  for (window.hop = highest; window.hop >= lowest; --window.hop) {
    if (!IsWithinPage(window.hop, PMUD_JUMP_BYTES) || !IsFreePadding(window.hop)) continue;
    Store({.extent = {window.hop, window.hop + PMUD_JUMP_BYTES}, .is_padding = true});
    return true;
  }
  for (window.hop = highest; window.hop >= lowest; --window.hop) {
    const MappedInstruction* first = code_.InstructionAt(window.hop - PMUD_JUMP_BYTES);
    if (first == nullptr || !first->is_reached || !IsWithinPage(window.hop, PMUD_JUMP_BYTES))
      continue;
    const Instructions host = RunFrom(*first, *first, 2 * PMUD_JUMP_BYTES, Calls::kStay);
    if (host.empty() || first->kind == MappedInstruction::Kind::kEndBranch) continue;
    const size_t change_count = changes_.size();
    if (const std::optional<int> stage = AddWindow(host, PMUD_JUMP_BYTES, /*depth=*/0)) {
      window.hop_stage = *stage + 1;
      return true;
    }
    RollBack(change_count);
  }
  return false;
}

const PlannedWindow* WindowPlanner::WindowAround(Address address) const {
  const auto next = windows_.upper_bound(address);
  if (next == windows_.begin()) return nullptr;
  const PlannedWindow& window = std::prev(next)->second;
  return window.extent.Contains(address) ? &window : nullptr;
}

void WindowPlanner::Store(const PlannedWindow& window) {
  const auto [place, is_new] = windows_.try_emplace(window.extent.start);
  changes_.emplace_back(window.extent.start, is_new ? std::nullopt : std::optional(place->second));
  place->second = window;
}

void WindowPlanner::RollBack(size_t change_count) {
  for (; changes_.size() > change_count; changes_.pop_back()) {
    const auto& [start, replaced] = changes_.back();
    if (replaced) {
      windows_[start] = *replaced;
    } else {
      windows_.erase(start);
    }
  }
}

}  // namespace pmud
