#include "daemon/symbolizer/debug_info.h"

#include <dwarf.h>

#include <algorithm>
#include <boost/iterator/counting_iterator.hpp>
#include <filesystem>

#include "common/limits.h"
#include "daemon/symbolizer/source_name.h"

namespace pmud {
namespace {

constexpr int kMaxNesting = 256;

Dwarf* OpenDwarf(const ElfFile* file) {
  return file == nullptr ? nullptr : dwarf_begin_elf(file->get(), DWARF_C_READ, nullptr);
}

std::string_view TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text == nullptr ? "" : text;
}

std::optional<Dwarf_Word> NumberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) != 0) return std::nullopt;
  return number;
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
  const auto address_of = [](Dwarf_Line* row) {
    Dwarf_Addr row_address = 0;
    dwarf_lineaddr(row, &row_address);
    return row_address;
  };
  const boost::counting_iterator<size_t> first(0);
  size_t index = *std::partition_point(first, first + static_cast<ptrdiff_t>(count), [&](size_t i) {
    return address_of(dwarf_onesrcline(rows, i)) <= address;
  });
  while (index-- > 0) {
    Dwarf_Line* row = dwarf_onesrcline(rows, index);
    bool is_statement = false;
    bool ends_other_code = false;
    dwarf_linebeginstatement(row, &is_statement);
    dwarf_lineendsequence(row, &ends_other_code);
    if (address_of(row) != address_of(last) || ends_other_code) break;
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

// The function, then each inlined call that contains the address, outermost first.
std::vector<Dwarf_Die> CallsAround(Dwarf_Die function, Address address) {
  std::vector<Dwarf_Die> calls{function};
  Dwarf_Die die = function;
  for (int depth = 0; depth < kMaxNesting && dwarf_child(&die, &die) == 0; ++depth) {
    while (dwarf_haspc(&die, address) != 1) {
      if (dwarf_siblingof(&die, &die) != 0) return calls;
    }
    if (dwarf_tag(&die) == DW_TAG_inlined_subroutine) calls.push_back(die);
  }
  return calls;
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file, const ElfFile* shared_file)
    : shared_dwarf_(OpenDwarf(shared_file), dwarf_end), dwarf_(OpenDwarf(&file), dwarf_end) {
  if (!dwarf_) return;
  if (shared_dwarf_) dwarf_setalt(dwarf_.get(), shared_dwarf_.get());
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    AddRanges(die, units_);
  }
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
  Dwarf_Die die;
  if (depth == kMaxNesting || dwarf_child(&parent, &die) != 0) return;
  do {
    if (dwarf_tag(&die) == DW_TAG_subprogram) AddRanges(die, ranges);
    AddFunctions(die, depth + 1, ranges);  // a lambda lies deep inside the function that has it
  } while (dwarf_siblingof(&die, &die) == 0);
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

std::vector<sym::Location> DebugInfo::Locate(Address address) {
  std::optional<Dwarf_Die> unit = Find(units_, address);
  if (!unit) return {};
  std::vector<sym::Location> locations(1);
  SetPlace(locations.back(), *unit, RowAt(*unit, address));
  const std::optional<Dwarf_Die> function = FunctionAround(*unit, address);
  if (!function) return locations;

  for (std::vector<Dwarf_Die> calls = CallsAround(*function, address);; calls.pop_back()) {
    locations.back().set_function(NameOf(calls.back()));
    if (calls.size() == 1) return locations;
    SetPlaceOfCall(locations.emplace_back(), *unit, calls.back());
  }
}

}  // namespace pmud
