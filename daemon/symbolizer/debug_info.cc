#include "daemon/symbolizer/debug_info.h"

#include <dwarf.h>

#include <algorithm>

#include <filesystem>

#include "common/limits.h"
#include "daemon/symbolizer/dies.h"
#include "daemon/symbolizer/source_name.h"

namespace pmud {
namespace {

Dwarf* OpenDwarf(const ElfFile* file) {
  return file == nullptr ? nullptr : dwarf_begin_elf(file->get(), DWARF_C_READ, nullptr);
}

// Only a mangled linkage name says more than the plain one: glibc's are like __GI_memcpy.
std::string NameOf(Dwarf_Die& die) {
  const std::string_view linkage_name = TextOf(die, DW_AT_linkage_name);
  return FrameName(IsMangled(linkage_name) ? linkage_name : TextOf(die, DW_AT_name));
}

void SetPlace(sym::Location& location, Dwarf_Die& unit, const char* file, uint64_t line) {
  if (file == nullptr) return;
  const std::string_view directory = TextOf(unit, DW_AT_comp_dir);
  std::filesystem::path path = file;
  if (!std::string_view(file).starts_with(directory)) path = directory / path;
  location.set_file(path.lexically_normal().native().substr(0, kMaxNameBytes));
  location.set_line(line);
}

// Many rows may have one address. As gdb does, this takes the last that begins a statement.
Dwarf_Line* RowAt(Dwarf_Die& unit, Address address) {
  Dwarf_Line* const last = dwarf_getsrc_die(&unit, address);
  Dwarf_Lines* rows = nullptr;
  size_t count = 0;
  if (last == nullptr || dwarf_getsrclines(&unit, &rows, &count) != 0) return last;
  size_t index = FirstRowFrom(rows, count, address + 1);
  while (index-- > 0) {
    Dwarf_Line* row = dwarf_onesrcline(rows, index);
    bool is_statement = false;
    bool ends_other_code = false;
    dwarf_linebeginstatement(row, &is_statement);
    dwarf_lineendsequence(row, &ends_other_code);
    if (AddressOf(row) != AddressOf(last) || ends_other_code) break;
    if (is_statement) return row;
  }
  return last;
}

void SetPlace(sym::Location& location, Dwarf_Die& unit, Dwarf_Line* row) {
  int line = 0;
  if (dwarf_lineno(row, &line) != 0) return;
  SetPlace(location, unit, dwarf_linesrc(row, nullptr, nullptr), line);
}

void SetPlaceOfCall(sym::Location& location, Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  const std::optional<Dwarf_Word> file = NumberOf(inlined, DW_AT_call_file);
  if (!file || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return;
  SetPlace(location, unit, dwarf_filesrc(files, *file, nullptr, nullptr),
           NumberOf(inlined, DW_AT_call_line).value_or(0));
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file, const ElfFile* shared_file)
    : shared_dwarf_(OpenDwarf(shared_file), dwarf_end), dwarf_(OpenDwarf(&file), dwarf_end) {
  if (!dwarf_) return;
  if (shared_dwarf_) dwarf_setalt(dwarf_.get(), shared_dwarf_.get());
  ForEachUnit(dwarf(), [this](Dwarf_Die& unit) { AddRanges(unit, units_); });
  Sort(units_);
}

void DebugInfo::AddRanges(Dwarf_Die die, std::vector<Range>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // The linker leaves 0 or 1 as the address of code that it discarded.
    if (start > 1 && end > start) ranges.push_back({start, end, die});
  }
}

void DebugInfo::AddFunctions(Dwarf_Die parent, int depth, std::vector<Range>& ranges) {
  if (depth == kMaxNesting) return;
  ForEachChild(parent, [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) == DW_TAG_subprogram) AddRanges(die, ranges);
    AddFunctions(die, depth + 1, ranges);  // a lambda lies deep inside the function that has it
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

std::optional<Dwarf_Die> DebugInfo::FunctionAround(Dwarf_Die& unit, Address address) {
  const auto [functions, is_new] = functions_by_unit_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    AddFunctions(unit, 0, functions->second);
    Sort(functions->second);
  }
  return Find(functions->second, address);
}

std::vector<Dwarf_Die> DebugInfo::ScopesAround(Address address) {
  std::optional<Dwarf_Die> unit = Find(units_, address);
  const std::optional<Dwarf_Die> function = unit ? FunctionAround(*unit, address) : std::nullopt;
  if (!function) return {};
  std::vector<Dwarf_Die> scopes{*function};
  Dwarf_Die die = *function;
  for (int depth = 0; depth < kMaxNesting && dwarf_child(&die, &die) == 0; ++depth) {
    while (dwarf_haspc(&die, address) != 1) {
      if (dwarf_siblingof(&die, &die) != 0) return scopes;
    }
    scopes.push_back(die);
  }
  return scopes;
}

std::vector<sym::Location> DebugInfo::Locate(Address address, std::vector<Dwarf_Die> scopes,
                                             Dwarf_Line* row) {
  std::optional<Dwarf_Die> unit = Find(units_, address);
  if (!unit) return {};
  std::vector<sym::Location> locations(1);
  SetPlace(locations.back(), *unit, row != nullptr ? row : RowAt(*unit, address));
  for (; !scopes.empty(); scopes.pop_back()) {
    if (!IsCall(scopes.back())) continue;
    locations.back().set_function(NameOf(scopes.back()));
    if (scopes.size() > 1) SetPlaceOfCall(locations.emplace_back(), *unit, scopes.back());
  }
  return locations;
}

std::optional<Dwarf_Die> DebugInfo::DefinitionOf(Dwarf_Die declaration) {
  if (!records_) {
    records_.emplace();
    ForEachUnit(dwarf(), [this](Dwarf_Die& unit) { AddRecords(unit, 0); });
  }
  const auto [first, last] = records_->equal_range(TextOf(declaration, DW_AT_name));
  const auto differs = [one = first](auto& entry) {
    return dwarf_bytesize(&entry.second) != dwarf_bytesize(&one->second);
  };
  if (first == last || std::any_of(first, last, differs)) return std::nullopt;
  return first->second;
}

void DebugInfo::AddRecords(Dwarf_Die parent, int depth) {
  if (depth == kMaxNesting) return;
  ForEachChild(parent, [&](Dwarf_Die& die) {
    if (IsRecord(die) && dwarf_hasattr(&die, DW_AT_byte_size) != 0)
      records_->emplace(TextOf(die, DW_AT_name), die);
    if (dwarf_tag(&die) == DW_TAG_namespace) AddRecords(die, depth + 1);
  });
}

}  // namespace pmud
