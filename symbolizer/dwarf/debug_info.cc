#include "symbolizer/dwarf/debug_info.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

#include "common/limits.h"
#include "common/text.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

constexpr const char* kRebuild = "Install or build it again.";

// With -gsplit-dwarf a unit is a skeleton, which has little more than its addresses and lines. This
// returns the file that has the rest, and is empty for any other unit.
std::string_view SplitFileOf(Dwarf_Die& unit) {
  for (const unsigned name : {DW_AT_dwo_name, DW_AT_GNU_dwo_name}) {
    Dwarf_Attribute attribute;
    if (dwarf_attr(&unit, name, &attribute) == nullptr) continue;
    const char* text = dwarf_formstring(&attribute);
    return text == nullptr ? "another file" : std::string_view(text).substr(0, kMaxNameBytes);
  }
  return "";
}

UnreadDebugInfo SplitFilesUnread(const std::vector<std::string>& names) {
  return {fmt::format("it is in {}, and pmud cannot read .dwo or .dwp files", Several(names)),
          "Build without -gsplit-dwarf."};
}

UnreadDebugInfo UnitsUnread() {
  return {"some of its units are damaged, or of another DWARF version than 2 to 5", kRebuild};
}

// The linkage name is better than the plain one only if it is mangled. glibc's, such as
// __GI_memcpy, are worse.
std::string NameOf(Dwarf_Die& die) {
  const std::string_view linkage_name = TextOf(die, DW_AT_linkage_name);
  return FrameName(IsMangled(linkage_name) ? linkage_name : TextOf(die, DW_AT_name));
}

void SetSourceLine(sym::Location& location, Dwarf_Die& unit, const char* file, uint64_t line) {
  if (file == nullptr) return;
  const std::string_view directory = TextOf(unit, DW_AT_comp_dir);
  std::filesystem::path path = file;
  if (!std::string_view(file).starts_with(directory)) path = directory / path;
  location.set_file(path.lexically_normal().native().substr(0, kMaxNameBytes));
  location.set_line(line);
}

void SetSourceLine(sym::Location& location, Dwarf_Die& unit, Dwarf_Line* row) {
  int line = 0;
  if (dwarf_lineno(row, &line) != 0) return;
  SetSourceLine(location, unit, dwarf_linesrc(row, nullptr, nullptr), line);
}

void SetSourceLineOfCall(sym::Location& location, Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  const std::optional<Dwarf_Word> file = NumberOf(inlined, DW_AT_call_file);
  if (!file || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return;
  SetSourceLine(location, unit, dwarf_filesrc(files, *file, nullptr, nullptr),
                NumberOf(inlined, DW_AT_call_line).value_or(0));
}

// Adds each block and inlined call that has the address, inside the last of `scopes`.
void AddInnerScopes(std::vector<Dwarf_Die>& scopes, Address address) {
  Dwarf_Die die = scopes.back();
  for (int depth = 0; depth < kMaxNesting && dwarf_child(&die, &die) == 0; ++depth) {
    while (dwarf_haspc(&die, address) != 1) {
      if (dwarf_siblingof(&die, &die) != 0) return;
    }
    scopes.push_back(die);
  }
}

// The line at which the function is declared, if that is in the row's file and not after the row's
// line. Otherwise 0.
int LineBeforeRow(Dwarf_Die function, Dwarf_Line* row) {
  const char* own_file = dwarf_decl_file(&function);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  int own_line = 0;
  int line = 0;
  if (own_file == nullptr || file == nullptr || BaseName(own_file) != BaseName(file) ||
      dwarf_decl_line(&function, &own_line) != 0 || dwarf_lineno(row, &line) != 0) {
    return 0;
  }
  return own_line <= line ? own_line : 0;
}

// Sets the line of `scope`'s own source at which it is when the instruction at `address` runs. At
// the entry of an inlined copy, the instruction and its row may be another function's.
void SetSourceLineIn(sym::Location& location, Dwarf_Die& unit, Dwarf_Die scope, Address address,
                     Dwarf_Line* row) {
  if (dwarf_haspc(&scope, address) != 1) {
    return SetSourceLine(location, unit, dwarf_decl_file(&scope),
                         NumberOf(scope, DW_AT_decl_line).value_or(0));
  }
  std::vector<Dwarf_Die> inner{scope};
  AddInnerScopes(inner, address);
  const auto call = std::find_if(std::next(inner.begin()), inner.end(), IsCall);
  if (call != inner.end()) return SetSourceLineOfCall(location, unit, *call);
  SetSourceLine(location, unit, row);
}

}  // namespace

std::string QualifierOf(Dwarf_Die die) {
  die = OriginOf(die);
  die = ReferenceOf(die, DW_AT_specification).value_or(die);
  std::string qualifier;
  for (Dwarf_Die& parent : ParentsOf(die)) {
    const std::string_view name = TextOf(parent, DW_AT_name);
    if (!name.empty() && (dwarf_tag(&parent) == DW_TAG_namespace || IsRecord(parent)))
      qualifier.insert(0, fmt::format("{}::", name));
  }
  return qualifier;
}

DebugInfo::DebugInfo(const DebugFiles& files)
    : files_(files), shared_dwarf_(files.shared()), dwarf_(&files.with_dwarf()) {
  if (dwarf() != nullptr && shared_dwarf_.get() != nullptr)
    dwarf_setalt(dwarf(), shared_dwarf_.get());
  if (!files.has_dwarf()) return;
  const bool has_read_all = ForEachUnit(dwarf(), [this](Dwarf_Die& unit) {
    AddRanges(unit, units_);
    if (!dwarf_.HasKnownLineTable(unit)) has_all_line_tables_ = false;
    if (const std::string_view name = SplitFileOf(unit); !name.empty())
      split_files_.emplace_back(name);
  });
  has_read_all_units_ = has_read_all && dwarf() != nullptr;
  Sort(units_);
}

void DebugInfo::NoteDamage(Dwarf_Die inside_unit) { damaged_units_.insert(inside_unit.cu); }

std::optional<UnreadDebugInfo> DebugInfo::UnreadEverywhere() const {
  if (!dwarf_.damage().empty()) return UnreadDebugInfo{dwarf_.damage(), kRebuild};
  if (!shared_dwarf_.damage().empty())
    return UnreadDebugInfo{"in the file that dwz shares, " + shared_dwarf_.damage(), kRebuild};
  return files_.has_dwarf() ? files_.MissingSharedFile() : files_.RefusedFile();
}

std::vector<UnreadDebugInfo> DebugInfo::Unread() const {
  if (const std::optional<UnreadDebugInfo> all = UnreadEverywhere()) return {*all};
  std::vector<UnreadDebugInfo> unread;
  if (!split_files_.empty()) unread.push_back(SplitFilesUnread(split_files_));
  if (!has_read_all_units_ || !damaged_units_.empty()) unread.push_back(UnitsUnread());
  if (!has_all_line_tables_)
    unread.push_back(
        {"a table of its lines is missing, damaged or of an unknown version", kRebuild});
  return unread;
}

std::optional<UnreadDebugInfo> DebugInfo::UnreadAt(Address address) const {
  if (std::optional<UnreadDebugInfo> all = UnreadEverywhere()) return all;
  std::optional<Dwarf_Die> unit = Find(units_, address);
  // An address in no known unit may be in one that could not be read.
  const bool is_damaged = unit ? damaged_units_.contains(unit->cu) : !has_read_all_units_;
  if (is_damaged) return UnitsUnread();
  if (!unit || SplitFileOf(*unit).empty()) return std::nullopt;
  return SplitFilesUnread({std::string(SplitFileOf(*unit))});
}

std::vector<std::string> DebugInfo::UnreadNotices(std::string_view label) const {
  std::vector<std::string> notices;
  for (const UnreadDebugInfo& unread : Unread()) {
    notices.push_back(
        fmt::format("{}: debug info was not read: {}. Calls that were inlined may be missed, and "
                    "frames may lack their lines. {}",
                    label, unread.cause, unread.fix));
  }
  return notices;
}

void DebugInfo::AddRanges(Dwarf_Die die, std::vector<Range>& ranges) {
  ForEachRange(die, [&](Address start, Address end) {
    if (!IsDiscarded(start) && end > start) ranges.push_back({start, end, die});
  });
}

void DebugInfo::AddFunctions(Dwarf_Die parent, int depth, Functions& functions) {
  if (depth == kMaxNesting) return;
  ForEachChild(parent, [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) == DW_TAG_subprogram) {
      AddRanges(die, functions.real);
      Range whole{.die = die};
      if (dwarf_lowpc(&die, &whole.start) == 0 && IsDiscarded(whole.start) &&
          dwarf_highpc(&die, &whole.end) == 0) {
        functions.discarded.push_back(whole);
      }
    }
    // A lambda's entry lies deep inside that of the function which has it.
    AddFunctions(die, depth + 1, functions);
  });
}

void DebugInfo::Sort(std::vector<Range>& ranges) {
  std::sort(ranges.begin(), ranges.end(),
            [](const Range& a, const Range& b) { return a.start < b.start; });
}

std::optional<Dwarf_Die> DebugInfo::Find(const std::vector<Range>& ranges, Address address) {
  const auto next =
      std::partition_point(ranges.begin(), ranges.end(),
                           [address](const Range& range) { return range.start <= address; });
  if (next == ranges.begin() || address >= std::prev(next)->end) return std::nullopt;
  return std::prev(next)->die;
}

const DebugInfo::Functions& DebugInfo::FunctionsOf(Dwarf_Die& unit) {
  const auto [functions, is_new] = functions_by_unit_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    AddFunctions(unit, 0, functions->second);
    Sort(functions->second.real);
  }
  return functions->second;
}

// Where real and discarded rows are mixed, a row is taken to belong to the function that is
// declared last before the row's line.
bool DebugInfo::IsRealRow(Dwarf_Line* row, std::vector<Dwarf_Die> scopes) {
  std::optional<Dwarf_Die> unit = Find(units_, AddressOf(row));
  if (!unit) return false;
  const std::vector<Range>& discarded = FunctionsOf(*unit).discarded;
  const auto reaches_row = [&](const Range& range) { return range.end >= AddressOf(row); };
  if (std::ranges::none_of(discarded, reaches_row)) return true;

  std::erase_if(scopes, [](Dwarf_Die& scope) { return !IsCall(scope); });
  int real_line = 0;
  for (const Dwarf_Die& call : scopes) real_line = std::max(real_line, LineBeforeRow(call, row));
  const auto is_nearer = [&](const Range& range) {
    return reaches_row(range) && LineBeforeRow(range.die, row) > real_line;
  };
  return real_line > 0 && std::ranges::none_of(discarded, is_nearer);
}

// Of the rows at one address, only the last describes the instruction. The others mark statements
// that have no code there, and may be of a function that was inlined before it.
Dwarf_Line* DebugInfo::RowAt(Dwarf_Die& unit, Address address,
                             const std::vector<Dwarf_Die>& scopes) {
  constexpr size_t kMaxSkippedRows = 256;
  Dwarf_Line* last = dwarf_getsrc_die(&unit, address);
  if (last != nullptr && IsRealRow(last, scopes)) return last;

  // Go back past the rows of discarded functions.
  Dwarf_Lines* rows = nullptr;
  size_t count = 0;
  if (FunctionsOf(unit).discarded.empty() || dwarf_getsrclines(&unit, &rows, &count) != 0)
    return nullptr;
  const size_t end = FirstRowFrom(rows, count, address + 1);
  for (size_t skipped = 0; skipped < std::min(end, kMaxSkippedRows); ++skipped) {
    Dwarf_Line* row = dwarf_onesrcline(rows, end - 1 - skipped);
    if (IsRealRow(row, scopes)) return row;
  }
  return nullptr;
}

std::vector<Dwarf_Die> DebugInfo::ScopesAround(Address address) {
  std::optional<Dwarf_Die> unit = Find(units_, address);
  if (!unit) return {};
  const std::optional<Dwarf_Die> function = Find(FunctionsOf(*unit).real, address);
  if (!function) return {};
  std::vector<Dwarf_Die> scopes{*function};
  AddInnerScopes(scopes, address);
  return scopes;
}

std::vector<sym::Location> DebugInfo::LocateCode(Address address, Address function_start) {
  std::vector<Dwarf_Die> scopes = ScopesAround(address);
  if (!scopes.empty()) return Locate(address, std::move(scopes));
  // Assembly has lines and no functions. But where the functions were not read, a line may be that
  // of one which was inlined here.
  std::optional<Dwarf_Die> unit = Find(units_, address);
  if (!unit || UnreadAt(address)) return {};
  Dwarf_Line* row = dwarf_getsrc_die(&*unit, address);
  if (row == nullptr || AddressOf(row) < function_start) return {};
  return Locate(address, {}, row);
}

std::vector<sym::Location> DebugInfo::Locate(Address address, std::vector<Dwarf_Die> scopes,
                                             Dwarf_Line* row) {
  std::optional<Dwarf_Die> unit = Find(units_, address);
  if (!unit) return {};
  std::vector<sym::Location> locations(1);
  if (row != nullptr) {
    SetSourceLine(locations.back(), *unit, row);
  } else if (!scopes.empty()) {
    SetSourceLineIn(locations.back(), *unit, scopes.back(), address, RowAt(*unit, address, scopes));
  }
  for (; !scopes.empty(); scopes.pop_back()) {
    if (!IsCall(scopes.back())) continue;
    locations.back().set_function(NameOf(scopes.back()));
    if (scopes.size() > 1) SetSourceLineOfCall(locations.emplace_back(), *unit, scopes.back());
  }
  return locations;
}

std::optional<Dwarf_Die> DebugInfo::DefinitionOf(Dwarf_Die declaration) {
  if (!records_) {
    records_.emplace();
    ForEachUnit(dwarf(), [this](Dwarf_Die& unit) { AddRecords(unit, 0); });
  }
  const std::string_view name = TextOf(declaration, DW_AT_name);
  if (!records_->contains(name)) return std::nullopt;
  const std::string qualifier = QualifierOf(declaration);
  const auto [known, is_new] = definitions_.try_emplace(qualifier + std::string(name));
  if (is_new) known->second = FindDefinition(qualifier, name);
  return known->second;
}

std::optional<Dwarf_Die> DebugInfo::FindDefinition(std::string_view qualifier,
                                                   std::string_view name) {
  std::optional<Dwarf_Die> definition;
  const auto [first, last] = records_->equal_range(name);
  for (auto it = first; it != last; ++it) {
    Dwarf_Die& other = it->second;
    // Finding a qualifier is slow, and another definition of the same size would change nothing.
    if (definition && dwarf_bytesize(&other) == dwarf_bytesize(&*definition)) continue;
    if (QualifierOf(other) != qualifier) continue;
    if (definition) return std::nullopt;
    definition = other;
  }
  return definition;
}

void DebugInfo::AddRecords(Dwarf_Die parent, int depth) {
  if (depth == kMaxNesting) return;
  ForEachChild(parent, [&](Dwarf_Die& die) {
    if (IsRecord(die) && dwarf_hasattr(&die, DW_AT_byte_size) != 0)
      records_->emplace(TextOf(die, DW_AT_name), die);
    if (dwarf_tag(&die) == DW_TAG_namespace || IsRecord(die)) AddRecords(die, depth + 1);
  });
}

}  // namespace pmud
