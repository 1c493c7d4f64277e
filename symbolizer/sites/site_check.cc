#include "symbolizer/sites/site_check.h"

#include <algorithm>
#include <cstdlib>

#include "symbolizer/arch/atomic_sequences.h"
#include "symbolizer/dwarf/frame_rules.h"
#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

constexpr std::string_view kSymbolTable = "the symbol table";
constexpr std::string_view kUnwindTable = "the unwind table";
constexpr std::string_view kGoTable = "Go's function table";
constexpr std::string_view kHeaders = "the file's header";
constexpr std::string_view kAdvice =
    "A probe there could corrupt the program. Build the file and its debug file again, or probe a "
    "function that calls it.";

// Decodes from the start of `span`, and returns the extent of the instruction that straddles its
// end. If an instruction begins exactly there, that is the empty extent at the end. Returns nothing
// if the bytes are not code.
std::optional<Extent> DecodeAcross(const ElfFile& file, Extent span) {
  if (kFixedInstructionBytes != 0) {
    const Address start = span.end - span.end % kFixedInstructionBytes;
    return Extent{start, start == span.end ? start : start + kFixedInstructionBytes};
  }
  for (Address at = span.start; at < span.end;) {
    const std::string_view code = file.CodeAt(at);
    // Some linkers fill the room between functions with zeros, and not always an even number.
    if (code.size() >= span.end - at && IsAllZeros(code.substr(0, span.end - at))) break;
    const std::optional<Instruction> instruction = DecodeFlow(code, at);
    if (!instruction) return std::nullopt;
    if (instruction->end > span.end) return Extent{at, instruction->end};
    at = instruction->end;
  }
  return Extent{span.end, span.end};
}

// Whether decoding from the start of `span` finds an instruction that begins at its end.
bool Reaches(const ElfFile& file, Extent span) {
  const std::optional<Extent> around = DecodeAcross(file, span);
  return around && around->start == span.end;
}

}  // namespace

SiteCheck::SiteCheck(const ElfFile& file, const SymbolTable& table, const GoTable& go_table,
                     Dwarf_CFI* unwind_tables, Relocations& relocations)
    : file_(file),
      table_(table),
      go_table_(go_table),
      unwind_tables_(unwind_tables),
      relocations_(relocations),
      sections_(file.CodeSections()) {}

Result<> SiteCheck::CheckFunction(Address start) {
  PMUD_TRY(CheckStart(start));
  if (!table_.has_unwind_index() || table_.HasUnwindInfo(start)) return Ok{};

  // It is an instruction, but it may be one in the middle of another function.
  const std::optional<sym::Rule> rule = RuleFromCfi(unwind_tables_, start);
  const Symbol* before = table_.SymbolAround(start - 1);
  const bool is_second_entry = before != nullptr && before->address + before->size > start;
  // At a real entry there is no frame yet.
  if (!rule || !HasFrame(*rule) || is_second_entry) return Ok{};
  return Fail("{} says that it begins at {:#x}, but {} has that in the middle of a function. {}",
              SourceOf(start), start, kUnwindTable, kAdvice);
}

Result<> SiteCheck::CheckInstruction(Address address) {
  const std::optional<Address> start = StartBefore(address);
  const std::optional<Instruction> instruction = DecodeFlow(file_.CodeAt(address), address);
  if (!start || !instruction) return Fail("no known instruction begins at {:#x}.", address);
  PMUD_TRY(CheckStart(*start));
  if (IsRelocated(*instruction))
    return Fail("the instruction at {:#x} cannot be probed: {}.", address, kRelocatedHazard);
  if (address == *start) return Ok{};
  if (IsInAtomicSequence(file_.CodeAt(*start), address - *start)) {
    return Fail(
        "the instruction at {:#x} is between an exclusive load and its store, which a probe would "
        "make fail for ever.",
        address);
  }

  if (confirmed_.start != *start || confirmed_.end > address) confirmed_ = {*start, *start};
  PMUD_ASSIGN(const Opinion decoded, AskDecoder({confirmed_.end, address}, "the flow of control",
                                                "decoding from the function's start"));
  if (decoded == Opinion::kAgrees) confirmed_.end = address;

  PMUD_ASSIGN(const Opinion unwind_table, AskUnwindRow(address, "the code"));
  if (decoded == Opinion::kAgrees || unwind_table == Opinion::kAgrees) return Ok{};
  return Fail(
      "the bytes before {:#x} are not all instructions, so nothing confirms that one begins there.",
      address);
}

bool SiteCheck::IsRelocated(const Instruction& instruction) const {
  return relocations_.Rewrites({instruction.address, instruction.end});
}

Result<> SiteCheck::CheckStart(Address start) {
  const auto [checked, is_new] = checked_starts_.try_emplace(start);
  if (is_new) checked->second = GatherOpinions(start);
  return checked->second;
}

Result<> SiteCheck::GatherOpinions(Address start) {
  if (file_.IsWritable(start)) {
    return Fail(
        "its code is in a writable segment, where the kernel places no probe. Link it without -N, "
        "and with no writable section of code.");
  }
  const std::string_view source = SourceOf(start);
  // A file without section headers has only its segments to go by.
  if (!sections_.empty() && SectionAround(start) == nullptr) {
    return Fail("{} says that an instruction begins at {:#x}, but {} has no code there. {}", source,
                start, kHeaders, kAdvice);
  }
  PMUD_TRY(CheckEnclosingSymbol(start, source));
  PMUD_ASSIGN(const Opinion go, AskGoTable(start, source));

  Opinion unwind_table = Opinion::kCannotTell;
  if (!table_.HasUnwindInfo(start)) {
    PMUD_ASSIGN(unwind_table, AskUnwindRow(start, source));
  } else if (source != kUnwindTable) {  // No table can confirm itself.
    unwind_table = Opinion::kAgrees;
  }

  if (go == Opinion::kAgrees || unwind_table == Opinion::kAgrees) return Ok{};
  return AskCodeAround(start, source);
}

std::string_view SiteCheck::SourceOf(Address start) const {
  const std::span<const Symbol> symbols = table_.SymbolsAt(start);
  if (!symbols.empty()) return symbols.front().is_from_go_table ? kGoTable : kSymbolTable;
  return table_.HasUnwindInfo(start) ? kUnwindTable : kHeaders;
}

Result<SiteCheck::Opinion> SiteCheck::AskDecoder(Extent span, std::string_view source,
                                                 std::string_view other) const {
  const std::optional<Extent> around = DecodeAcross(file_, span);
  if (!around) return Opinion::kCannotTell;
  if (around->start == span.end) return Opinion::kAgrees;
  return Fail(
      "{} says that an instruction begins at {:#x}, but by {} that is inside the one at {:#x}. {}",
      source, span.end, other, around->start, kAdvice);
}

// A symbol that contains the start can only object. Its agreement would prove nothing, since it may
// be from the same table.
Result<> SiteCheck::CheckEnclosingSymbol(Address start, std::string_view source) const {
  const Symbol* outer = table_.SymbolAround(start - 1);
  if (outer == nullptr || outer->address + outer->size <= start) return Ok{};
  PMUD_TRY(AskDecoder({outer->address, start}, source, "the symbol " + FrameName(outer->name)));
  return Ok{};
}

Result<SiteCheck::Opinion> SiteCheck::AskUnwindRow(Address address, std::string_view source) const {
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(unwind_tables_, address, &found) != 0) return Opinion::kCannotTell;
  Dwarf_Addr row = 0;
  bool is_signal = false;
  dwarf_frame_info(found, &row, nullptr, &is_signal);
  std::free(found);
  // The row for the end of a signal handler begins one byte early, on purpose.
  if (is_signal) return row + 1 == address ? Opinion::kAgrees : Opinion::kCannotTell;
  return AskDecoder({row, address}, source, kUnwindTable);
}

Result<SiteCheck::Opinion> SiteCheck::AskGoTable(Address start, std::string_view source) const {
  const GoTable::Function* function = go_table_.Around(start);
  if (function == nullptr) return Opinion::kCannotTell;
  // C code that Go's own linker took in has no rows, and one entry for a whole section.
  const std::vector<Address> row_ends = go_table_.FrameRowEnds(*function);
  if (row_ends.empty() || start >= row_ends.back()) return Opinion::kCannotTell;
  if (function->start != start) {
    return Fail("{} says that a function begins at {:#x}, but {} has that inside {}. {}", source,
                start, kGoTable, function->name, kAdvice);
  }
  if (source != kGoTable) return Opinion::kAgrees;

  // From a wrong start, the rows would end inside instructions.
  Address at = start;
  for (const Address end : row_ends) {
    PMUD_ASSIGN(const Opinion opinion, AskDecoder({at, end}, "Go's table of frame sizes",
                                                  "decoding from the function's start"));
    if (opinion != Opinion::kAgrees) return opinion;
    at = end;
  }
  return Opinion::kAgrees;
}

// Decodes from a distant start and, if that cannot tell, from the nearest one.
Result<SiteCheck::Opinion> SiteCheck::AskCodeBefore(Address start, std::string_view source) const {
  for (const Address from : {DistantStartBefore(start), StartBefore(start - 1).value_or(start)}) {
    if (from == start) continue;
    PMUD_ASSIGN(const Opinion opinion,
                AskDecoder({from, start}, source, "decoding the code before it"));
    if (opinion == Opinion::kAgrees) return opinion;
  }
  return Opinion::kCannotTell;
}

// This is the last resort, for a start that only one table has.
Result<> SiteCheck::AskCodeAround(Address start, std::string_view source) {
  const Extent* section = SectionAround(start);
  if ((section != nullptr && section->start == start) || start == file_.entry()) return Ok{};

  const Result<Opinion> decoded = AskCodeBefore(start, source);
  // Data between two functions misleads the decoder, so a call is the better evidence.
  if ((decoded.ok() && *decoded == Opinion::kAgrees) || IsCalled(start)) return Ok{};
  if (!decoded.ok()) return decoded.error();
  return Fail(
      "only {} says that an instruction begins at {:#x}: the bytes before it are no code, and "
      "nothing calls it directly. Build it with unwind tables, or probe a function that calls it.",
      source, start);
}

std::vector<Address> SiteCheck::EndsOfCallsTo(Address start) {
  constexpr size_t kMaxCalls = 64;
  const std::vector<PossibleBranch>& branches = BranchesToStarts();
  std::vector<Address> ends;
  auto branch = std::lower_bound(branches.begin(), branches.end(), PossibleBranch{start, 0});
  for (; branch != branches.end() && branch->destination == start && ends.size() < kMaxCalls;
       ++branch) {
    const auto call = DecodeFlow(file_.CodeAt(branch->source), branch->source);
    const bool is_call = call && call->flow == Instruction::Flow::kCall;
    ends.push_back(is_call ? call->end : 0);
  }
  const Extent* section = SectionAround(start);
  const Address from =
      start - (section != nullptr ? std::min(start - section->start, kShortReachBytes) : 0);
  const std::string_view nearby = file_.CodeAt(from).substr(0, 2 * kShortReachBytes);
  for (const PossibleBranch& jump : FindPossibleBranches(nearby, from, Reach::kShort)) {
    if (jump.destination == start) ends.push_back(0);
  }
  return ends;
}

bool SiteCheck::IsCalled(Address start) {
  const std::vector<PossibleBranch>& branches = BranchesToStarts();
  auto branch = std::lower_bound(branches.begin(), branches.end(), PossibleBranch{start, 0});
  for (; branch != branches.end() && branch->destination == start; ++branch) {
    const std::optional<Address> caller = StartBefore(branch->source);
    if (caller && Reaches(file_, {*caller, branch->source})) return true;
  }
  return false;
}

const std::vector<PossibleBranch>& SiteCheck::BranchesToStarts() {
  if (branches_to_starts_) return *branches_to_starts_;
  const auto is_start = [this](Address address) { return table_.IsFunctionStart(address); };
  return branches_to_starts_.emplace(file_.FindLongBranches(is_start));
}

const Extent* SiteCheck::SectionAround(Address address) const {
  const auto next =
      std::partition_point(sections_.begin(), sections_.end(),
                           [address](const Extent& section) { return section.start <= address; });
  if (next == sections_.begin() || !std::prev(next)->Contains(address)) return nullptr;
  return &*std::prev(next);
}

// A decoder that begins inside an instruction finds the real boundaries again within a few
// instructions. So from far enough away, even a wrong start gives the right answer.
Address SiteCheck::DistantStartBefore(Address start) const {
  constexpr uint64_t kBytesToResynchronize = 128;
  const Extent* section = SectionAround(start);
  Address from = start;
  while (start - from < kBytesToResynchronize && (section == nullptr || from > section->start)) {
    const std::optional<Address> earlier = StartBefore(from - 1);
    if (!earlier) break;
    from = *earlier;
    if (table_.HasUnwindInfo(from)) break;
  }
  return from;
}

std::optional<Address> SiteCheck::StartBefore(Address address) const {
  std::optional<Address> start;
  if (const std::optional<Extent> range = table_.RangeBetweenStarts(address)) start = range->start;
  if (const Extent* section = SectionAround(address))
    start = std::max(start.value_or(0), section->start);
  return start;
}

}  // namespace pmud
