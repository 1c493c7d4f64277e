#include <algorithm>

#include "symbolizer/arch/decoding_x86.h"
#include "symbolizer/patches/code_map.h"

namespace pmud {
namespace {

using Kind = MappedInstruction::Kind;

// A thread that sleeps, traps or is cancelled there must have a pc that its program knows.
bool MustStayInPlace(const ZydisDecodedInstruction& in) {
  if (in.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) return true;
  if ((in.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0) return true;
  const bool is_relative = (in.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0;
  if (is_relative && in.address_width != 64) return true;
  return IsOneOf(in.meta.category,
                 {ZYDIS_CATEGORY_INTERRUPT, ZYDIS_CATEGORY_SYSCALL, ZYDIS_CATEGORY_SYSRET,
                  ZYDIS_CATEGORY_IO, ZYDIS_CATEGORY_IOSTRINGOP}) ||
         IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_UD0, ZYDIS_MNEMONIC_UD1, ZYDIS_MNEMONIC_UD2});
}

Kind KindOf(const ZydisDecodedInstruction& in) {
  const bool is_direct = in.raw.imm[0].is_relative != 0;
  if (MustStayInPlace(in)) return Kind::kFixed;
  if (in.mnemonic == ZYDIS_MNEMONIC_ENDBR64) return Kind::kEndBranch;
  if (in.mnemonic == ZYDIS_MNEMONIC_CALL) return is_direct ? Kind::kDirectCall : Kind::kFixed;
  if (!is_direct) return Kind::kPlain;
  if (in.mnemonic == ZYDIS_MNEMONIC_JMP) return Kind::kJump;
  // The others, such as loop and jrcxz, have no form with a long distance.
  constexpr uint8_t kShortConditionalJumps = 0x70;
  const bool tests_flags =
      in.opcode_map == ZYDIS_OPCODE_MAP_0F || (in.opcode & 0xf0) == kShortConditionalJumps;
  return tests_flags ? Kind::kConditionalJump : Kind::kFixed;
}

MappedInstruction MapInstruction(const ZydisDecodedInstruction& in, Address address) {
  MappedInstruction out{.address = address, .length = in.length, .kind = KindOf(in)};
  out.condition = in.opcode & 0x0f;
  out.falls_through = !IsOneOf(in.mnemonic, {ZYDIS_MNEMONIC_JMP, ZYDIS_MNEMONIC_RET});
  if (in.raw.imm[0].is_relative != 0) {
    out.target = out.end() + in.raw.imm[0].value.s;
  } else if ((in.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0) {
    out.target = out.end() + in.raw.disp.value;
    out.distance_at = in.raw.disp.offset;
  }
  return out;
}

bool IsDirectBranch(const MappedInstruction& instruction) {
  return instruction.target != 0 && instruction.distance_at == 0;
}

bool IsPadding(std::string_view code) {
  const std::optional<X86Instruction> in = DecodeX86(code);
  return in && (in->Is(ZYDIS_MNEMONIC_NOP) || in->Is(ZYDIS_MNEMONIC_INT3));
}

}  // namespace

CodeMap::Range* CodeMap::RangeAround(Address address) {
  if (last_extent_.Contains(address)) return last_range_;
  const std::optional<Extent> extent = table_.RangeBetweenStarts(address);
  if (!extent) return nullptr;
  const auto [found, is_new] = ranges_.try_emplace(extent->start);
  if (is_new) found->second = Decode(*extent);
  last_extent_ = *extent;
  last_range_ = &found->second;
  return last_range_;
}

CodeMap::Range CodeMap::Decode(Extent extent) {
  const std::string_view code = file_.CodeIn(extent);
  Range range;
  bool jumps_to_register = false;
  ZydisDecodedInstruction in;
  for (size_t at = 0; at < code.size(); at += in.length) {
    const ZyanStatus status =
        ZydisDecoderDecodeInstruction(&Decoder(), nullptr, &code[at], code.size() - at, &in);
    if (ZYAN_FAILED(status) != 0) break;
    MappedInstruction instruction = MapInstruction(in, extent.start + at);
    const Extent bytes{instruction.address, instruction.end()};
    if (relocations_.Rewrites(bytes) || sequences_.Overlap(bytes)) instruction.kind = Kind::kFixed;
    if (IsDirectBranch(instruction))
      range.branches.push_back({instruction.target, instruction.address});
    if (in.mnemonic == ZYDIS_MNEMONIC_JMP && instruction.target == 0) jumps_to_register = true;
    range.instructions.push_back(instruction);
  }
  std::sort(range.branches.begin(), range.branches.end());
  if (jumps_to_register && !RecoverComputedJumps(range, extent)) range.is_opaque = true;
  if (entries_.HasUnknownLandingPads(extent)) range.is_opaque = true;
  MarkReached(range);
  return range;
}

// A function that takes the address of one of its labels may add an offset to it, and jump there.
// Returns false unless those offsets come from a table, as in glibc's printf.
bool CodeMap::RecoverComputedJumps(const Range& range, Extent extent) {
  std::set<Address> labels;
  std::set<Address> tables;
  for (const MappedInstruction& instruction : range.instructions) {
    const Address address = instruction.target;
    if (instruction.distance_at == 0 || !entries_.IsTaken(address)) continue;
    const bool is_label = entries_.IsInCode(address) && !table_.IsFunctionStart(address);
    (is_label ? labels : tables).insert(address);
  }
  bool has_table = entries_.HasIndirectEntryIn({extent.start + 1, extent.end});
  // An interpreter has hundreds of labels, but its table holds their whole addresses.
  constexpr size_t kMaxPairs = 4096;
  if (labels.size() * tables.size() > kMaxPairs) return has_table;
  for (const Address label : labels) {
    for (const Address table : tables) {
      if (entries_.AddTable(table, label)) has_table = true;
    }
  }
  return has_table || labels.empty();
}

bool CodeMap::MayBeEntered(const Range& range, Address address) const {
  return entries_.IsIndirectEntry(address) || !entries_.LongBranchesTo(address).empty() ||
         std::ranges::binary_search(range.branches, address, {}, &PossibleBranch::destination);
}

// This also splits unused padding into single bytes, so that a window can end anywhere in it.
void CodeMap::MarkReached(Range& range) const {
  std::vector<MappedInstruction> marked;
  marked.reserve(range.instructions.size());
  bool is_reached = false;
  bool may_be_fallen_into = true;
  for (MappedInstruction instruction : range.instructions) {
    const Address address = instruction.address;
    if (!is_reached) is_reached = MayBeEntered(range, address);
    const bool is_unused = !is_reached && !may_be_fallen_into && !entries_.IsTaken(address);
    if (is_unused && IsPadding(file_.CodeAt(address)) &&
        !sequences_.Overlap({address, instruction.end()})) {
      for (Address byte = address; byte < instruction.end(); ++byte) {
        marked.push_back(
            {.address = byte, .length = 1, .kind = Kind::kUnusedByte, .falls_through = false});
      }
      continue;
    }
    instruction.is_reached = is_reached;
    marked.push_back(instruction);
    may_be_fallen_into = instruction.falls_through;
    if (!instruction.falls_through) is_reached = false;
  }
  range.instructions = std::move(marked);
}

const MappedInstruction* CodeMap::InstructionAround(Address address) {
  const Range* range = RangeAround(address);
  if (range == nullptr) return nullptr;
  const auto found = std::ranges::upper_bound(
      range->instructions, address, {},
      [](const MappedInstruction& instruction) { return instruction.end(); });
  return found == range->instructions.end() ? nullptr : &*found;
}

const MappedInstruction* CodeMap::InstructionAt(Address address) {
  const MappedInstruction* around = InstructionAround(address);
  return around != nullptr && around->address == address ? around : nullptr;
}

const MappedInstruction* CodeMap::Before(const MappedInstruction& instruction) {
  if (table_.IsFunctionStart(instruction.address)) return nullptr;
  return InstructionAround(instruction.address - 1);
}

const MappedInstruction* CodeMap::After(const MappedInstruction& instruction) {
  if (table_.IsFunctionStart(instruction.end())) return nullptr;
  return InstructionAt(instruction.end());
}

void CodeMap::AddBranchesTo(Address address, Entries& entries) {
  const std::span<const PossibleBranch> near = entries_.ShortBranchesTo(address);
  std::vector<PossibleBranch> branches(near.begin(), near.end());
  const std::span<const PossibleBranch> far = entries_.LongBranchesTo(address);
  branches.insert(branches.end(), far.begin(), far.end());

  for (const PossibleBranch& branch : branches) {
    const MappedInstruction* source = InstructionAround(branch.source);
    if (source != nullptr && source->kind == Kind::kUnusedByte) continue;
    // Where the decoding is not certain, the bytes may be a branch.
    if (source == nullptr || !source->is_reached) {
      entries.has_fixed = true;
    } else if (IsDirectBranch(*source) && source->target == address) {
      const bool is_jump = source->kind == Kind::kJump || source->kind == Kind::kConditionalJump;
      if (!is_jump) entries.has_fixed = true;
      entries.jumps.push_back(source->address);
    }
  }
}

const Entries& CodeMap::EntriesOf(const MappedInstruction& instruction) {
  const Address address = instruction.address;
  const auto [found, is_new] = known_entries_.try_emplace(address);
  Entries& entries = found->second;
  if (entries_.IsIndirectEntry(address)) entries.has_fixed = true;
  if (!is_new) return entries;

  AddBranchesTo(address, entries);
  if (instruction.kind == Kind::kUnusedByte) return entries;
  if (entries_.IsTaken(address) || RangeAround(address)->is_opaque) entries.has_fixed = true;
  const MappedInstruction* before = Before(instruction);
  const bool is_returned_to =
      before != nullptr && (before->kind == Kind::kDirectCall || before->kind == Kind::kFixed);
  // Code that nothing seems to lead to is entered in a way that was not found.
  const bool seems_dead = (before == nullptr || !before->falls_through) && entries.jumps.empty();
  if (is_returned_to || seems_dead) entries.has_fixed = true;
  return entries;
}

bool CodeMap::IsEnteredInside(const MappedInstruction& instruction) {
  const Range& range = *RangeAround(instruction.address);
  const auto next = std::ranges::upper_bound(range.branches, instruction.address, {},
                                             &PossibleBranch::destination);
  return next != range.branches.end() && next->destination < instruction.end();
}

}  // namespace pmud
