#include "symbolizer/dwarf/inline_index.h"

#include <algorithm>

#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

std::optional<Address> EntryOf(Dwarf_Die& copy) {
  Dwarf_Addr entry = 0;
  Dwarf_Addr base = 0;
  Dwarf_Addr end = 0;
  if (dwarf_entrypc(&copy, &entry) == 0 || dwarf_ranges(&copy, 0, &base, &entry, &end) > 0)
    return entry;
  return std::nullopt;
}

// GCC may duplicate the start of a copy, as when it threads a jump or peels a loop, and the copy
// still names one entry. The line table marks each, as a statement at the function's declaration.
std::vector<Address> MarkedEntries(Dwarf_Die copy) {
  std::vector<Address> entries;
  Dwarf_Die unit;
  Dwarf_Lines* rows = nullptr;
  size_t count = 0;

  if (dwarf_hasattr(&copy, DW_AT_GNU_entry_view) == 0 ||
      dwarf_getsrclines(dwarf_diecu(&copy, &unit, nullptr, nullptr), &rows, &count) != 0)
    return entries;
  const std::optional<Dwarf_Word> own_line = NumberOf(copy, DW_AT_decl_line);
  const std::optional<Dwarf_Word> own_column = NumberOf(copy, DW_AT_decl_column);
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&copy, at, &base, &start, &end)) > 0;) {
    for (size_t i = FirstRowFrom(rows, count, start); i < count; ++i) {
      Dwarf_Line* row = dwarf_onesrcline(rows, i);
      if (AddressOf(row) >= std::max(end, start + 1)) break;
      int line = 0;
      int column = 0;
      bool is_statement = false;
      dwarf_lineno(row, &line);
      dwarf_linecol(row, &column);
      dwarf_linebeginstatement(row, &is_statement);
      if (is_statement && own_line == static_cast<Dwarf_Word>(line) &&
          own_column == static_cast<Dwarf_Word>(column))
        entries.push_back(AddressOf(row));
    }
  }
  return entries;
}

// GCC gives the function that resumes a coroutine the coroutine's own name.
bool ResumesCoroutine(Dwarf_Die& function) {
  Dwarf_Die parameter;
  return dwarf_hasattr(&function, DW_AT_artificial) != 0 &&
         dwarf_child(&function, &parameter) == 0 && TextOf(parameter, DW_AT_name) == "frame_ptr";
}

}  // namespace

InlineIndex::InlineIndex(const ElfFile& file, DebugInfo& info) : file_(file), info_(info) {
  ForEachUnit(info.dwarf(), [this](Dwarf_Die& unit) {
    if (!ForEachChild(unit, [this](Dwarf_Die& die) { Read(die, "", 0); })) info_.NoteDamage(unit);
  });
  // Only now, since a function may be declared after its copy.
  for (uint32_t scope = 0; scope < scopes_.size(); ++scope) {
    if (dwarf_tag(&scopes_[scope].die) != DW_TAG_inlined_subroutine) continue;
    if (IsRestOfItsCaller(scope)) {
      rests_.insert(EntryOf(scopes_[scope].die).value_or(0));
    } else {
      AddCopy(scope);
    }
  }
}

void InlineIndex::Read(Dwarf_Die die, const std::string& prefix, int depth) {
  const int tag = dwarf_tag(&die);
  const auto read_children = [&](const std::string& inner_prefix) {
    const auto read = [&](Dwarf_Die& child) { Read(child, inner_prefix, depth + 1); };
    if (depth < kMaxNesting && !ForEachChild(die, read)) info_.NoteDamage(die);
  };
  if (tag == DW_TAG_namespace || IsRecord(die)) {
    const std::string_view name = TextOf(die, DW_AT_name);
    return read_children(
        fmt::format("{}{}::", prefix,
                    name.empty() && tag == DW_TAG_namespace ? "(anonymous namespace)" : name));
  }
  if (!IsCall(die) && tag != DW_TAG_lexical_block && tag != DW_TAG_try_block &&
      tag != DW_TAG_catch_block)
    return;
  if (tag == DW_TAG_subprogram && !prefix.empty() && dwarf_hasattr(&die, DW_AT_linkage_name) == 0 &&
      dwarf_hasattr(&die, DW_AT_name) != 0) {
    qualified_names_[die.addr] = prefix + std::string(TextOf(die, DW_AT_name));
  }
  if (tag == DW_TAG_subprogram && ResumesCoroutine(die))
    qualified_names_[die.addr] = fmt::format("{}{}.actor", prefix, TextOf(die, DW_AT_name));
  if (dwarf_hasattr(&die, DW_AT_declaration) != 0) return;

  path_.push_back(die);
  for (size_t i = path_numbers_.size(); tag == DW_TAG_inlined_subroutine && i < path_.size(); ++i) {
    scopes_.push_back({path_[i], i == 0 || dwarf_tag(&path_[i]) == DW_TAG_subprogram
                                     ? kNone
                                     : path_numbers_.back()});
    path_numbers_.push_back(scopes_.size() - 1);
  }
  read_children(prefix);
  path_.pop_back();
  if (path_numbers_.size() > path_.size()) path_numbers_.pop_back();
}

// GCC splits a function into a head and a rest, and may inline the rest into the head again. That
// is no second call, and shows by being "called" from the function's own declaration.
bool InlineIndex::IsRestOfItsCaller(uint32_t scope) {
  Dwarf_Die& copy = scopes_[scope].die;
  uint32_t caller = scopes_[scope].parent;
  while (caller != kNone && !IsCall(scopes_[caller].die)) caller = scopes_[caller].parent;
  return caller != kNone && OriginOf(scopes_[caller].die).addr == OriginOf(copy).addr &&
         NumberOf(copy, DW_AT_call_line) == NumberOf(copy, DW_AT_decl_line) &&
         NumberOf(copy, DW_AT_call_column) == NumberOf(copy, DW_AT_decl_column);
}

std::string_view InlineIndex::NameOf(Dwarf_Die function) {
  if (const std::string_view linkage = TextOf(function, DW_AT_linkage_name); IsMangled(linkage))
    return linkage;
  Dwarf_Die origin = OriginOf(function);
  const auto qualified =
      qualified_names_.find(ReferenceOf(origin, DW_AT_specification).value_or(origin).addr);
  return qualified != qualified_names_.end() ? qualified->second : TextOf(function, DW_AT_name);
}

void InlineIndex::AddCopy(uint32_t scope) {
  const std::optional<Address> entry = EntryOf(scopes_[scope].die);
  const std::string_view name = NameOf(scopes_[scope].die);
  // The linker leaves a small number as the address of code that it discarded.
  Dwarf_Die function = ScopesOf({0, scope}).front();
  if (!entry || name.empty() || file_.CodeAt(*entry).empty() || EntryOf(function).value_or(0) <= 1)
    return;
  const auto [number, is_new] = numbers_.try_emplace(name, functions_.size());
  if (is_new) {
    functions_.push_back({.address = number->second, .name = name});
    copies_.emplace_back();
  }
  copies_[number->second].push_back({*entry, scope});
}

std::vector<InlineIndex::Copy> InlineIndex::CopiesOf(const Symbol& function) const {
  std::vector<Copy> copies = copies_[function.address];
  std::unordered_set<Address> taken;
  for (const Copy& copy : copies) taken.insert(copy.address);
  for (const Copy& copy : copies_[function.address]) {
    for (const Address entry : MarkedEntries(scopes_[copy.scope].die)) {
      if (!rests_.contains(entry) && taken.insert(entry).second)
        copies.push_back({entry, copy.scope});
    }
  }
  return copies;
}

std::vector<Dwarf_Die> InlineIndex::ScopesOf(const Copy& copy) const {
  std::vector<Dwarf_Die> scopes;
  for (uint32_t scope = copy.scope; scope != kNone; scope = scopes_[scope].parent)
    scopes.push_back(scopes_[scope].die);
  std::reverse(scopes.begin(), scopes.end());
  return scopes;
}

}  // namespace pmud
