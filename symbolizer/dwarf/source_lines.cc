#include "symbolizer/dwarf/source_lines.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "common/near_matches.h"
#include "common/text.h"
#include "symbolizer/dwarf/dies.h"

namespace pmud {
namespace {

struct Row {
  Dwarf_Line* row = nullptr;
  Address address = 0;
  int line = 0;
  int column = 0;
  // It may begin another copy of its line, since it comes after a statement of a different line.
  // Otherwise it is just more of the same statement.
  bool may_begin_copy = false;
};

// Tells whether a file of the debug info is the one that the user named.
class PathTest {
 public:
  explicit PathTest(std::string_view file)
      : end_(std::filesystem::path(file).lexically_normal()), near_(BaseName(file)) {}

  bool Matches(Dwarf_Die& unit, const char* file) {
    if (file == nullptr) return false;
    const auto [known, is_new] = known_.try_emplace(file);
    if (!is_new) return known->second;
    near_.Consider(BaseName(file));
    if (BaseName(file) != BaseName(end_)) return false;
    const std::string path =
        (std::filesystem::path(TextOf(unit, DW_AT_comp_dir)) / file).lexically_normal();
    known->second = path == end_ || path.ends_with('/' + end_);
    if (known->second) has_matched_ = true;
    return known->second;
  }

  bool has_matched() const { return has_matched_; }
  const NearMatches& near() const { return near_; }

 private:
  std::string end_;
  NearMatches near_;
  std::map<const char*, bool> known_;
  bool has_matched_ = false;
};

// Adds the unit's statements that are in the file, at the line `wanted` or after it. Returns false
// if the table is damaged.
bool AddRows(Dwarf_Die& unit, PathTest& test, int wanted, std::vector<Row>& rows) {
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0)
    return dwarf_hasattr(&unit, DW_AT_stmt_list) == 0;
  // When GCC optimises, it marks only the start of each copy of a statement as a statement. That
  // shows by its having other rows too. Otherwise the marks say nothing about copies.
  const bool is_gcc = TextOf(unit, DW_AT_producer).starts_with("GNU");
  bool marks_copies = false;
  const size_t first_new = rows.size();
  int previous_line = 0;
  for (size_t i = 0; i < count; ++i) {
    Row row{dwarf_onesrcline(lines, i)};
    bool is_statement = false;
    bool is_end = false;
    dwarf_linebeginstatement(row.row, &is_statement);
    dwarf_lineendsequence(row.row, &is_end);
    if (is_gcc && !is_statement) marks_copies = true;
    if (!is_statement || is_end || !test.Matches(unit, dwarf_linesrc(row.row, nullptr, nullptr)))
      continue;
    dwarf_lineno(row.row, &row.line);
    dwarf_linecol(row.row, &row.column);
    row.address = AddressOf(row.row);
    row.may_begin_copy = row.line != previous_line;
    previous_line = row.line;
    if (row.line >= wanted) rows.push_back(row);
  }
  if (!marks_copies) {
    for (size_t i = first_new; i < rows.size(); ++i) rows[i].may_begin_copy = false;
  }
  return true;
}

// A line's first instruction may belong to a function that the line calls, and that was inlined.
// This removes such callees from the end of `scopes`.
void RemoveCallees(std::vector<Dwarf_Die>& scopes, PathTest& test, int line) {
  const auto wanted = static_cast<Dwarf_Word>(line);
  Dwarf_Die unit;
  dwarf_diecu(scopes.data(), &unit, nullptr, nullptr);
  for (size_t i = scopes.size() - 1; i > 0; --i) {
    if (!IsCall(scopes[i])) continue;
    const bool has_the_line = NumberOf(scopes[i], DW_AT_call_line) != wanted &&
                              NumberOf(scopes[i], DW_AT_decl_line).value_or(0) <= wanted &&
                              test.Matches(unit, dwarf_decl_file(&scopes[i]));
    if (has_the_line) return;
    scopes.resize(i);
  }
}

Error NotRead(const UnreadDebugInfo& unread) {
  return Fail("has debug info that was not read, and a line needs it: {}. {}", unread.cause,
              unread.fix);
}

Error NoSuchFile(const DebugInfo& info, std::string_view file, const PathTest& test,
                 bool has_damaged_table) {
  const std::vector<UnreadDebugInfo> unread = info.Unread();
  if (!unread.empty()) return NotRead(unread.front());
  if (has_damaged_table)
    return NotRead({"a table of its lines is damaged", "Install or build it again."});
  if (info.dwarf() == nullptr)
    return Fail("has no debug info, which a line needs. Install it, or build with -g.");
  return Fail("has no code from \"{}\". {}", file,
              test.near().Suggestion("Check the name, and that it was built with -g."));
}

// Returns the starts of the lowest line that has real code, which may be none. `rows` are sorted by
// line, and then by address.
Result<FoundLine> StartsOfFirstLine(DebugInfo& info, PathTest& test, const std::vector<Row>& rows) {
  FoundLine found;
  std::optional<UnreadDebugInfo> unread;
  // The column of the first start in each function or inlined copy.
  std::map<const void*, int> first_columns;
  for (const Row& row : rows) {
    // No later line may stand in for one whose debug info was not read.
    const bool has_chosen_line = unread || !found.starts.empty();
    if (has_chosen_line && row.line != found.line) break;
    if (std::optional<UnreadDebugInfo> here = info.UnreadAt(row.address)) {
      unread = std::move(here);
      found.line = row.line;
      continue;
    }
    std::vector<Dwarf_Die> scopes = info.ScopesAround(row.address);
    if (scopes.empty() || !info.IsRealRow(row.row, scopes)) continue;
    RemoveCallees(scopes, test, row.line);

    const void* function = std::find_if(scopes.rbegin(), scopes.rend(), IsCall)->addr;
    const auto [first, is_first] = first_columns.try_emplace(function, row.column);
    const bool is_copy_of_first = row.may_begin_copy && row.column == first->second;
    if (!is_first && !is_copy_of_first) continue;
    found.line = row.line;
    found.starts.push_back({row.address, std::move(scopes), row.row});
  }
  if (found.starts.empty() && unread) return NotRead(*unread);
  return found;
}

}  // namespace

Result<FoundLine> FindLine(DebugInfo& info, std::string_view file, int line) {
  PathTest test(file);
  std::vector<Row> rows;
  std::vector<Dwarf_Die> damaged_units;
  ForEachUnit(info.dwarf(), [&](Dwarf_Die& unit) {
    const bool was_read = AddRows(unit, test, line, rows);
    if (!was_read) damaged_units.push_back(unit);
  });
  if (!test.has_matched()) return NoSuchFile(info, file, test, !damaged_units.empty());
  // Those may have further copies of a header's line, so the user is told.
  for (const Dwarf_Die& unit : damaged_units) info.NoteDamage(unit);
  std::sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return std::tie(a.line, a.address) < std::tie(b.line, b.address);
  });

  PMUD_ASSIGN(FoundLine found, StartsOfFirstLine(info, test, rows));
  if (found.starts.empty()) {
    return Fail("has no code from line {} of {} or any after it. Name an earlier line.", line,
                file);
  }
  return found;
}

}  // namespace pmud
