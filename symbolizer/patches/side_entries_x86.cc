#include <gelf.h>

#include <algorithm>

#include "common/bytes.h"
#include "symbolizer/patches/side_entries.h"

namespace pmud {
namespace {

constexpr size_t kMaxTableEntries = 65'536;

// `at` is where a 32-bit number begins. This tests for `lea NUMBER(%rip),%REGISTER`.
bool MayBeLeaDistance(std::string_view code, size_t at) {
  constexpr uint8_t kLea = 0x8d;
  constexpr uint8_t kAddressingBits = 0xc7;
  constexpr uint8_t kRelativeToPc = 0x05;
  return at >= 2 && (Load<uint16_t>(&code[at - 2]) & (kAddressingBits << 8 | 0xff)) ==
                        (kRelativeToPc << 8 | kLea);
}

// The same for `mov $NUMBER,...` and `push $NUMBER`.
bool MayBeConstant(std::string_view code, size_t at) {
  constexpr uint8_t kPush = 0x68;
  constexpr uint8_t kMoveToRegister = 0xb8;  // The low three bits say which.
  constexpr char kMoveToOperand = '\xc7';
  constexpr size_t kMaxOperandBytes = 6;
  if (at <= kMaxOperandBytes) return false;
  const auto before = static_cast<uint8_t>(code[at - 1]);
  if (before == kPush || (before & ~7) == kMoveToRegister) return true;
  const std::string_view opcodes = code.substr(at - kMaxOperandBytes - 1, kMaxOperandBytes);
  return opcodes.find(kMoveToOperand) != std::string_view::npos;
}

bool HasFixedAddresses(const ElfFile& file) {
  GElf_Ehdr header;
  return gelf_getehdr(file.get(), &header) != nullptr && header.e_type == ET_EXEC;
}

void SortAndDropRepeats(std::vector<Address>& addresses) {
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
}

std::span<const PossibleBranch> BranchesTo(Address address,
                                           const std::vector<PossibleBranch>& sorted) {
  return {std::ranges::lower_bound(sorted, address, {}, &PossibleBranch::destination),
          std::ranges::upper_bound(sorted, address, {}, &PossibleBranch::destination)};
}

}  // namespace

SideEntries::SideEntries(const ElfFile& file, const SymbolTable& table)
    : file_(file),
      landing_pads_(file),
      code_(file.CodeSections()),
      indirect_entries_(table.function_starts()) {
  const bool has_sections = !code_.empty();
  for (const Segment& segment : file.segments()) {
    if (segment.is_code && !has_sections)
      code_.push_back({segment.address, segment.address + segment.bytes.size()});
  }
  for (const Segment& segment : file.segments()) {
    FindPointers(segment);
    if (segment.is_code) FindTakenAddresses(segment);
  }
  long_branches_ = file.FindLongBranches([this](Address address) { return IsInCode(address); });
  SortAndDropRepeats(taken_);

  // Nothing marks a jump table, so every address that the code takes is read as one.
  for (const Address address : taken_) {
    const std::vector<Address> cases = ReadDistances(address, address);
    indirect_entries_.insert(indirect_entries_.end(), cases.begin(), cases.end());
  }
  if (const std::optional<std::vector<Address>> pads = landing_pads_.ReadAll()) {
    knows_landing_pads_ = true;
    indirect_entries_.insert(indirect_entries_.end(), pads->begin(), pads->end());
  }
  SortAndDropRepeats(indirect_entries_);
}

bool SideEntries::IsInCode(Address address) const {
  return std::ranges::any_of(code_, [address](Extent part) { return part.Contains(address); });
}

void SideEntries::FindTakenAddresses(const Segment& segment) {
  const std::string_view code = segment.bytes;
  const bool has_fixed_addresses = HasFixedAddresses(file_);
  for (size_t at = 0; at + sizeof(int32_t) <= code.size(); ++at) {
    const auto number = Load<int32_t>(&code[at]);
    if (MayBeLeaDistance(code, at)) {
      const Address address = segment.address + at + sizeof(int32_t) + number;
      if (!file_.BytesAt(address).empty()) taken_.push_back(address);
    }
    if (has_fixed_addresses && IsInCode(number) && MayBeConstant(code, at))
      taken_.push_back(number);
  }
}

// The table of relocations is in a segment too, so this also finds what the loader will fill in.
void SideEntries::FindPointers(const Segment& segment) {
  const size_t first = segment.FirstAlignedOffset();
  for (size_t at = first; at + sizeof(Address) <= segment.bytes.size(); at += sizeof(Address)) {
    const auto word = Load<Address>(&segment.bytes[at]);
    if (IsInCode(word)) indirect_entries_.push_back(word);
  }
}

// A table ends where the next thing that the code refers to begins, or at an entry that is no code.
std::vector<Address> SideEntries::ReadDistances(Address table, Address base) const {
  std::string_view bytes = file_.BytesAt(table).substr(0, kMaxTableEntries * sizeof(int32_t));
  const auto next = std::ranges::upper_bound(taken_, table);
  if (next != taken_.end()) bytes = bytes.substr(0, *next - table);

  std::vector<Address> destinations;
  for (size_t at = 0; at + sizeof(int32_t) <= bytes.size(); at += sizeof(int32_t)) {
    const Address destination = base + Load<int32_t>(&bytes[at]);
    if (!IsInCode(destination)) break;
    destinations.push_back(destination);
  }
  return destinations;
}

bool SideEntries::AddTable(Address table, Address base) {
  const std::vector<Address> destinations = ReadDistances(table, base);
  added_entries_.insert(destinations.begin(), destinations.end());
  return !destinations.empty();
}

bool SideEntries::IsIndirectEntry(Address address) const {
  return std::ranges::binary_search(indirect_entries_, address) || added_entries_.contains(address);
}

bool SideEntries::HasIndirectEntryIn(Extent span) const {
  const auto first = std::ranges::lower_bound(indirect_entries_, span.start);
  return first != indirect_entries_.end() && *first < span.end;
}

bool SideEntries::IsTaken(Address address) const {
  return std::ranges::binary_search(taken_, address);
}

bool SideEntries::HasUnknownLandingPads(Extent function) const {
  return !knows_landing_pads_ && landing_pads_.MayBeIn(function);
}

std::span<const PossibleBranch> SideEntries::ShortBranchesTo(Address address) {
  constexpr Address kBlockBytes = 256;
  const Address block = address - address % kBlockBytes;
  const auto [found, is_new] = short_branches_.try_emplace(block);
  std::vector<PossibleBranch>& branches = found->second;
  if (is_new) {
    Address first = block - std::min(block, kShortReachBytes);
    while (file_.CodeAt(first).empty() && first < address) ++first;
    const size_t bytes = block + kBlockBytes + kShortReachBytes - first;
    branches = FindPossibleBranches(file_.CodeAt(first).substr(0, bytes), first, Reach::kShort);
    std::erase_if(branches, [block](const PossibleBranch& branch) {
      return branch.destination - block >= kBlockBytes;
    });
    std::sort(branches.begin(), branches.end());
  }
  return BranchesTo(address, branches);
}

std::span<const PossibleBranch> SideEntries::LongBranchesTo(Address address) const {
  return BranchesTo(address, long_branches_);
}

}  // namespace pmud
