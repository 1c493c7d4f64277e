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

bool IsStatementAtDeclaration(Dwarf_Line* row, std::optional<Dwarf_Word> declared_line,
                              std::optional<Dwarf_Word> declared_column) {
  int line = 0;
  int column = 0;
  bool is_statement = false;
  dwarf_lineno(row, &line);
  dwarf_linecol(row, &column);
  dwarf_linebeginstatement(row, &is_statement);
  return is_statement && declared_line == static_cast<Dwarf_Word>(line) &&
         declared_column == static_cast<Dwarf_Word>(column);
}

// GCC may duplicate the start of a copy, as when it threads a jump or peels a loop, while the
// copy's DIE still names only one entry. The line table marks each of them, as a statement at the
// function's declaration.
std::vector<Address> MarkedEntries(Dwarf_Die copy) {
  if (dwarf_hasattr(&copy, DW_AT_GNU_entry_view) == 0) return {};
  Dwarf_Die unit;
  Dwarf_Lines* rows = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(dwarf_diecu(&copy, &unit, nullptr, nullptr), &rows, &count) != 0) return {};

  const std::optional<Dwarf_Word> line = NumberOf(copy, DW_AT_decl_line);
  const std::optional<Dwarf_Word> column = NumberOf(copy, DW_AT_decl_column);
  std::vector<Address> entries;
  ForEachRange(copy, [&](Address start, Address end) {
    // An empty range counts too.
    const Address limit = std::max(end, start + 1);
    for (size_t i = FirstRowFrom(rows, count, start); i < count; ++i) {
      Dwarf_Line* row = dwarf_onesrcline(rows, i);
      if (AddressOf(row) >= limit) break;
      if (IsStatementAtDeclaration(row, line, column)) entries.push_back(AddressOf(row));
    }
  });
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
    const bool has_read_all = ForEachChild(unit, [this](Dwarf_Die& die) { Read(die, "", 0); });
    if (!has_read_all) info_.NoteDamage(unit);
  });
  // Copies are named in a second pass, since a function may be declared after its copy.
  for (uint32_t scope = 0; scope < scopes_.size(); ++scope) {
    if (dwarf_tag(&scopes_[scope].die) != DW_TAG_inlined_subroutine) continue;
    if (IsRestOfItsCaller(scope)) {
      entries_of_rests_.insert(EntryOf(scopes_[scope].die).value_or(0));
    } else {
      AddCopy(scope);
    }
  }
}

void InlineIndex::Read(Dwarf_Die die, const std::string& qualifier, int depth) {
  const int tag = dwarf_tag(&die);
  if (tag == DW_TAG_namespace || IsRecord(die)) {
    std::string_view name = TextOf(die, DW_AT_name);
    if (name.empty() && tag == DW_TAG_namespace) name = "(anonymous namespace)";
    ReadChildren(die, fmt::format("{}{}::", qualifier, name), depth);
    return;
  }
  // Fortran's procedures are in one.
  if (tag == DW_TAG_module) return ReadChildren(die, qualifier, depth);
  const bool is_block =
      tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
  if (!IsCall(die) && !is_block) return;
  if (tag == DW_TAG_subprogram) NoteQualifiedName(die, qualifier);
  if (dwarf_hasattr(&die, DW_AT_declaration) != 0) return;

  path_.push_back(die);
  if (tag == DW_TAG_inlined_subroutine) KeepPath();
  ReadChildren(die, qualifier, depth);
  path_.pop_back();
  if (kept_path_.size() > path_.size()) kept_path_.pop_back();
}

void InlineIndex::ReadChildren(Dwarf_Die die, const std::string& qualifier, int depth) {
  if (depth >= kMaxNesting) return;
  const bool has_read_all =
      ForEachChild(die, [&](Dwarf_Die& child) { Read(child, qualifier, depth + 1); });
  if (!has_read_all) info_.NoteDamage(die);
}

void InlineIndex::NoteQualifiedName(Dwarf_Die function, const std::string& qualifier) {
  if (ResumesCoroutine(function)) {
    qualified_names_[function.addr] =
        fmt::format("{}{}.actor", qualifier, TextOf(function, DW_AT_name));
  } else if (!qualifier.empty() && dwarf_hasattr(&function, DW_AT_linkage_name) == 0 &&
             dwarf_hasattr(&function, DW_AT_name) != 0) {
    qualified_names_[function.addr] = qualifier + std::string(TextOf(function, DW_AT_name));
  }
}

// Adds to scopes_ those scopes of the current path that are not there yet. Most scopes have no
// inlined call in them, and are never kept.
void InlineIndex::KeepPath() {
  for (size_t i = kept_path_.size(); i < path_.size(); ++i) {
    const bool is_outermost = i == 0 || dwarf_tag(&path_[i]) == DW_TAG_subprogram;
    scopes_.push_back({.die = path_[i], .parent = is_outermost ? kNone : kept_path_.back()});
    kept_path_.push_back(scopes_.size() - 1);
  }
}

// GCC splits a function into a head and a rest, and may inline the rest into the head again. That
// is not a second call. It can be recognized by being "called" from the function's own declaration.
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
  if (!entry || name.empty() || file_.CodeAt(*entry).empty()) return;
  const Copy copy{.address = *entry, .scope = scope};
  Dwarf_Die real_function = ScopesOf(copy).front();
  if (IsDiscarded(EntryOf(real_function).value_or(0))) return;

  const auto [known, is_new] = index_by_name_.try_emplace(name, functions_.size());
  const uint32_t index = known->second;
  if (is_new) {
    functions_.push_back({.address = index, .name = name});
    copies_.emplace_back();
  }
  copies_[index].push_back(copy);
}

std::vector<InlineIndex::Copy> InlineIndex::CopiesOf(const Symbol& function) const {
  std::vector<Copy> copies = copies_[function.address];
  std::unordered_set<Address> taken;
  for (const Copy& copy : copies) taken.insert(copy.address);
  for (const Copy& copy : copies_[function.address]) {
    for (const Address entry : MarkedEntries(scopes_[copy.scope].die)) {
      if (entries_of_rests_.contains(entry) || taken.contains(entry)) continue;
      taken.insert(entry);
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
