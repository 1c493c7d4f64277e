#include "daemon/symbolizer/body_planner.h"

#include <algorithm>
#include <set>

#include "daemon/symbolizer/source_name.h"

namespace pmud {
namespace {

using Flow = Instruction::Flow;

constexpr size_t kMaxExtents = 64;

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
    PMUD_TRY(Enter(start));
    if (const Result<EntrySite>& entry = planner_.sites_.Plan(extents_[0]); entry.ok())
      head_ = entry->head;
    if (const Symbol* symbol = table_.SymbolAround(start)) {
      const auto [cold, last] = planner_.cold_parts_.equal_range(symbol->name);
      // Static functions of one name have cold parts of one name.
      if (cold != last && std::next(cold) == last) PMUD_TRY(Enter(cold->second));
    }
    PMUD_TRY(FollowAll());
    for (size_t i = 0; i < extents_.size(); ++i) PMUD_TRY(FillGaps(extents_[i]));
    return CheckOverlaps();
  }

 private:
  std::optional<Instruction> At(Address address) const {
    return Decode(planner_.file_.CodeAt(address), address);
  }

  const Extent* OwnExtent(Address address) const {
    const auto found =
        std::find_if(extents_.begin(), extents_.end(),
                     [address](const Extent& extent) { return extent.Contains(address); });
    return found == extents_.end() ? nullptr : &*found;
  }

  Result<> Enter(Address address) {
    if (OwnExtent(address) == nullptr) {
      const Extent extent = table_.ExtentAround(address);
      if (!extent.Contains(address))
        return Fail("it runs on at {:#x}, which is in no known function", address);
      if (extents_.size() == kMaxExtents)
        return Fail("it is spread over more than {} functions", kMaxExtents);
      extents_.push_back(extent);
    }
    pending_.push_back(address);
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
    std::set<uint32_t> sums;  // registers that were added to
    bool follows_call = false;
    while (!seen_.contains(at)) {
      const std::optional<Instruction> instruction = At(at);
      // A call may never return, so what follows it need not be code.
      if (follows_call && (!instruction || !extent.Contains(at))) return Ok{};
      if (!instruction) return Fail("the bytes at {:#x} are no instruction", at);
      if (!extent.Contains(at) && !instruction->does_nothing) {
        body_.set_falls_through(true);
        return Enter(at);
      }
      seen_[at] = instruction->end;
      PMUD_ASSIGN(const bool goes_on, Note(*instruction, extent, sums));
      if (!goes_on) break;
      if (instruction->adds_to) sums.insert(*instruction->adds_to);
      if (!instruction->does_nothing) follows_call = instruction->flow == Flow::kCall;
      if (instruction->flow != Flow::kNext) sums.clear();
      at = instruction->end;
    }
    return Ok{};
  }

  // Returns whether the next instruction may run.
  Result<bool> Note(const Instruction& instruction, Extent extent, const std::set<uint32_t>& sums) {
    if (instruction.refers_to) data_.insert(*instruction.refers_to);
    switch (instruction.flow) {
      case Flow::kCall:
        has_call_ = true;
        return true;
      case Flow::kJump:
        PMUD_TRY(NoteJump(instruction));
        return instruction.taken_when != Instruction::kAlways;
      case Flow::kIndirectJump:
        PMUD_TRY(NoteIndirectJump(instruction, extent, sums));
        return false;
      case Flow::kReturn:
        PMUD_TRY(AddExit(instruction, sym::Exit::KIND_RETURN));
        return false;
      default:
        return instruction.flow == Flow::kNext;
    }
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
           (symbol == nullptr || symbol->name.find(".cold") == std::string_view::npos);
  }

  Result<> NoteJump(const Instruction& jump) {
    const Address target = *jump.target;
    const auto from_here = [&](Address address) {
      return Sum{.base = kRegisters.pc,
                 .displacement = static_cast<int64_t>(address - jump.address)};
    };
    if (target == head_) PMUD_TRY(AddExit(jump, sym::Exit::KIND_LOOP));
    if (OwnExtent(target) != nullptr || planner_.has_frame_(jump.address)) return Enter(target);
    const std::optional<Address> slot = SlotOfStub(planner_.file_.CodeAt(target), target);
    if (slot && table_.SymbolAround(target) == nullptr)
      return AddJump(jump, from_here(*slot), true);
    return IsEntry(target) && planner_.file_.OffsetOf(target)
               ? AddJump(jump, from_here(target), false)
               : Enter(target);
  }

  // Where it is in doubt whether this is a switch, the probe looks at the target.
  Result<> NoteIndirectJump(const Instruction& jump, Extent extent,
                            const std::set<uint32_t>& sums) {
    if (!jump.refers_to) may_switch_ = true;
    if (jump.is_switch || planner_.has_frame_(jump.address) ||
        (!jump.loads_destination && jump.destination.base &&
         sums.contains(*jump.destination.base))) {
      return Ok{};
    }
    PMUD_TRY(AddJump(jump, jump.destination, jump.loads_destination));
    if (jump.refers_to) return Ok{};
    // A jump to the very start is a new call.
    body_.mutable_exits()->rbegin()->set_own_start(Distance(jump.address, extent.start + 1));
    body_.mutable_exits()->rbegin()->set_own_end(Distance(jump.address, extent.end));
    return Ok{};
  }

  bool IsCode(Extent gap) const {
    if (!may_switch_ && data_.lower_bound(gap.start) != data_.lower_bound(gap.end)) return false;
    while (gap.start < gap.end) {
      const std::optional<Instruction> instruction =
          DecodeFlow(planner_.file_.CodeAt(gap.start), gap.start);
      if (!instruction) return false;
      gap.start = instruction->end;
    }
    return gap.start == gap.end;
  }

  Result<> FillGaps(Extent extent) {
    Address checked_to = 0;
    for (Address at = extent.start; at < extent.end && (has_call_ || may_switch_);) {
      const auto next = seen_.lower_bound(at);
      const Address gap_end = next == seen_.end() ? extent.end : std::min(next->first, extent.end);
      if (gap_end == at) {
        at = next->second;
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

  Result<> CheckOverlaps() const {
    for (const Address exit : exits_) {
      const auto own = seen_.find(exit);
      if (own != seen_.begin() && std::prev(own)->second > exit) {
        return Fail("its exit at {:#x} lies inside another instruction", exit);
      }
    }
    return Ok{};
  }

  BodyPlanner& planner_;
  const SymbolTable& table_;
  sym::Body& body_;
  std::optional<Address> head_;
  std::vector<Extent> extents_;
  std::vector<Address> pending_;
  std::map<Address, Address> seen_;  // the start and the end of each instruction
  std::vector<Address> exits_;
  std::set<Address> data_;
  bool has_call_ = false;
  bool may_switch_ = false;
};

BodyPlanner::BodyPlanner(const ElfFile& file, const SymbolTable& table, SitePlanner& sites,
                         HasFrame has_frame)
    : file_(file),
      table_(table),
      sites_(sites),
      has_frame_(std::move(has_frame)),
      got_(ReadGotSlots(file)) {
  for (const Symbol& symbol : table.symbols()) {
    const size_t suffix = symbol.name.rfind(".cold");
    if (suffix != std::string_view::npos && ToSourceName(symbol.name).piece == Piece::kCold) {
      cold_parts_.emplace(symbol.name.substr(0, suffix), symbol.address);
    }
  }
}

sym::Body BodyPlanner::Plan(Address start) {
  sym::Body body;
  const Symbol* symbol = table_.SymbolAround(start);
  body.set_function(symbol != nullptr ? FrameName(symbol->name) : fmt::format("{:#x}", start));
  body.set_offset(static_cast<uint64_t>(file_.OffsetOf(start).value_or(FileOffset{})));
  body.set_is_go(sites_.is_go());
  if (const Result<> found = Search(*this, body).Run(start); !found.ok()) {
    body.clear_exits();
    body.set_refusal(found.error().message);
  }
  return body;
}

}  // namespace pmud
