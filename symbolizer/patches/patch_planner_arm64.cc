#include <gelf.h>

#include <algorithm>
#include <set>

#include "abi/patches.h"
#include "symbolizer/arch/atomic_sequences.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/patches/patch_planner.h"
#include "symbolizer/patches/pointed_to.h"
#include "symbolizer/patches/restartable_sequences.h"
#include "symbolizer/patches/stubs_arm64.h"

namespace pmud {
namespace {

// The stubs are usually put just below the file. This leaves room for them within a branch's reach.
constexpr uint64_t kMaxDistanceFromStart = PMUD_JUMP_REACH_BYTES - (16 << 20);

// An indirect branch may lead to these, even where the processor checks that.
bool IsLandingPad(Word word) {
  constexpr Encoding kSignReturnAddress{0xffffffbf, 0xd503233f};  // paciasp, pacibsp
  return word.Is(arm64::kBti) || word.Is(kSignReturnAddress);
}

bool PropertiesAskForLandingPads(std::string_view note) {
  constexpr size_t kNoteHeaderBytes = 16;
  struct Property {
    uint32_t type;
    uint32_t bytes;
    uint32_t value;
  };
  for (size_t at = kNoteHeaderBytes; at + sizeof(Property) <= note.size();) {
    const auto property = Load<Property>(&note[at]);
    if (property.type == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
      return (property.value & GNU_PROPERTY_AARCH64_FEATURE_1_BTI) != 0;
    at += offsetof(Property, value) + (size_t{property.bytes} + 7) / 8 * 8;
  }
  return false;
}

// Whether the loader has the processor check where indirect branches lead in this file.
bool NeedsLandingPads(const ElfFile& file) {
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(file.get(), index, &header) != nullptr; ++index) {
    if (header.p_type == PT_GNU_PROPERTY)
      return PropertiesAskForLandingPads(file.BytesAt(header.p_vaddr).substr(0, header.p_filesz));
  }
  return false;
}

class Arm64Planner final : public PatchPlanner {
 public:
  Arm64Planner(const ElfFile& file, const SymbolTable& table, Relocations& relocations)
      : file_(file),
        table_(table),
        relocations_(relocations),
        sequences_(file, relocations),
        needs_landing_pads_(NeedsLandingPads(file)) {}

  sym::Patches Plan(const sym::PlanPatches& question) override {
    std::set<Address> taken;
    for (const sym::FileRange& range : question.taken()) {
      const Address start = AddressAt(range.offset());
      const Address first = start - start % kInstructionBytes;
      for (Address at = first; at < start + range.bytes(); at += kInstructionBytes)
        taken.insert(at);
    }
    sym::Patches patches;
    std::vector<Address> places;
    for (int hook = 0; hook < question.hooks_size(); ++hook) {
      const Address address = AddressAt(question.hooks(hook));
      patches.add_hook_addresses(address);
      Result<Address> place = PlaceForHook(address, !question.spares_calls());
      if (place.ok() && taken.contains(*place))
        place = Fail("a uprobe or another patch is at {:#x}", *place);
      if (place.ok()) {
        places.push_back(*place);
      } else {
        (*patches.mutable_refusals())[hook] = place.error().message;
      }
    }
    if (patches.refusals().empty()) WriteArm64Stubs(file_, places, patches);
    return patches;
  }

  sym::Offsets PointedTo(size_t limit) override {
    std::set<Address> functions;
    for (const Segment& segment : file_.segments()) {
      if (segment.is_code) AddFunctionsTakenIn(segment, functions);
    }
    return FindPointedTo(file_, table_, relocations_, std::move(functions), limit);
  }

 private:
  Address AddressAt(uint64_t offset) const {
    return file_.AddressOf(FileOffset{offset}).value_or(0);
  }

  // Returns the instruction that is to be displaced. A landing pad has to stay. It changes nothing
  // that a hook sees, and the next instruction has the same hits, unless something else leads
  // there.
  Result<Address> PlaceForHook(Address address, bool may_call) {
    if (MustStayAsLandingPad(address)) {
      const Address next = address + kInstructionBytes;
      if (MustStayAsLandingPad(next) || IsEnteredDirectly(next))
        return Fail("the landing pad at {:#x} has to stay, and a branch leads past it", address);
      address = next;
    }
    PMUD_TRY(CheckCanBeDisplaced(address, may_call));
    return address;
  }

  bool MustStayAsLandingPad(Address address) const {
    const std::optional<Word> word = Word::At(file_.CodeAt(address));
    return needs_landing_pads_ && word && IsLandingPad(*word);
  }

  bool IsEnteredDirectly(Address address) {
    if (!branches_) branches_ = file_.FindLongBranches();
    return table_.IsFunctionStart(address) ||
           std::ranges::binary_search(*branches_, address, {}, &PossibleBranch::destination);
  }

  Result<> CheckCanBeDisplaced(Address address, bool may_call) {
    const std::string_view code = file_.CodeAt(address);
    const std::optional<Instruction> instruction = DecodeFlow(code, address);
    if (!instruction) return Fail("the code at {:#x} cannot be decoded", address);
    const Extent bytes{address, instruction->end};
    if (!CanRunFromStub(*Word::At(code), address, may_call) || relocations_.Rewrites(bytes) ||
        sequences_.Overlap(bytes) || IsBetweenExclusives(address)) {
      return Fail("the instruction at {:#x} cannot run from another address", address);
    }
    const Address farthest = std::max(address, instruction->destination.value_or(0));
    if (farthest - file_.segments().front().address > kMaxDistanceFromStart)
      return Fail("the code at {:#x} is too far into the file for a branch to reach", farthest);
    return Ok{};
  }

  bool IsBetweenExclusives(Address address) const {
    const Address start = table_.RangeBetweenStarts(address).value_or(Extent{address}).start;
    return IsInAtomicSequence(file_.CodeAt(start), address - start);
  }

  void AddFunctionsTakenIn(const Segment& segment, std::set<Address>& functions) const {
    for (size_t at = -segment.address % kInstructionBytes; at < segment.bytes.size();
         at += kInstructionBytes) {
      const std::optional<Word> word = Word::At(segment.bytes, at);
      if (!word || !word->Is(arm64::kAdrOrAdrp)) continue;
      const std::optional<Instruction> use = Decode(segment.bytes.substr(at), segment.address + at);
      if (use && use->refers_to && table_.IsFunctionStart(*use->refers_to))
        functions.insert(*use->refers_to);
    }
  }

  const ElfFile& file_;
  const SymbolTable& table_;
  Relocations& relocations_;
  const RestartableSequences sequences_;
  const bool needs_landing_pads_;
  std::optional<std::vector<PossibleBranch>> branches_;  // Found when first needed.
};

}  // namespace

std::unique_ptr<PatchPlanner> MakePatchPlanner(const ElfFile& file, const SymbolTable& table,
                                               Relocations& relocations) {
  return std::make_unique<Arm64Planner>(file, table, relocations);
}

}  // namespace pmud
