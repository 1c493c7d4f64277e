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
  // It comes after a statement of another line, so it is not just more of the same expansion.
  bool is_apart = false;
};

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
    has_matched_ = has_matched_ || known->second;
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

// Keeps the statements of the lowest line from `wanted` on. Returns false if the table is damaged.
bool AddRows(Dwarf_Die& unit, PathTest& test, int wanted, std::vector<Row>& rows) {
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0)
    return dwarf_hasattr(&unit, DW_AT_stmt_list) == 0;
  // Optimising GCC marks each copy of a statement, and nothing else. Others mark more.
  const std::string_view producer = TextOf(unit, DW_AT_producer);
  bool marks_copies = false;
  const size_t first_new = rows.size();
  int previous_line = 0;
  for (size_t i = 0; i < count; ++i) {
    Row row{dwarf_onesrcline(lines, i)};
    bool is_statement = false;
    bool is_end = false;
    dwarf_linebeginstatement(row.row, &is_statement);
    dwarf_lineendsequence(row.row, &is_end);
    marks_copies = marks_copies || (!is_statement && producer.starts_with("GNU"));
    if (!is_statement || is_end || !test.Matches(unit, dwarf_linesrc(row.row, nullptr, nullptr)))
      continue;
    dwarf_lineno(row.row, &row.line);
    dwarf_linecol(row.row, &row.column);
    row.address = AddressOf(row.row);
    row.is_apart = std::exchange(previous_line, row.line) != row.line;
    if (row.line >= wanted) rows.push_back(row);
  }
  for (size_t i = first_new; i < rows.size(); ++i)
    rows[i].is_apart = rows[i].is_apart && marks_copies;
  return true;
}

// A line's first instruction may be that of a function which it calls, inlined.
void LeaveCallees(std::vector<Dwarf_Die>& scopes, PathTest& test, int line) {
  Dwarf_Die unit;
  dwarf_diecu(scopes.data(), &unit, nullptr, nullptr);
  for (size_t i = scopes.size(); i-- > 1;) {
    if (!IsCall(scopes[i])) continue;
    const auto own_line = static_cast<Dwarf_Word>(line);
    if (NumberOf(scopes[i], DW_AT_call_line) != own_line &&
        NumberOf(scopes[i], DW_AT_decl_line) <= own_line &&
        test.Matches(unit, dwarf_decl_file(&scopes[i]))) {
      return;
    }
    scopes.resize(i);
  }
}

Error NotRead(const UnreadDebugInfo& unread) {
  return Fail("has debug info that was not read, and a line needs it: {}. {}", unread.cause,
              unread.fix);
}

}  // namespace

Result<FoundLine> FindLine(DebugInfo& info, std::string_view file, int line) {
  PathTest test(file);
  std::vector<Row> rows;
  bool has_damaged_table = false;
  ForEachUnit(info.dwarf(), [&](Dwarf_Die& unit) {
    if (!AddRows(unit, test, line, rows)) has_damaged_table = true;
  });
  if (!test.has_matched()) {
    if (const std::vector<UnreadDebugInfo> unread = info.Unread(); !unread.empty())
      return NotRead(unread.front());
    if (has_damaged_table)
      return NotRead({"a table of its lines is damaged", "Install or build it again."});
    if (info.dwarf() == nullptr)
      return Fail("has no debug info, which a line needs. Install it, or build with -g.");
    return Fail("has no code from \"{}\". {}", file,
                test.near().Suggestion("Check the name, and that it was built with -g."));
  }
  std::sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return std::tie(a.line, a.address) < std::tie(b.line, b.address);
  });

  FoundLine found;
  std::optional<UnreadDebugInfo> unread;
  std::map<const void*, int> first_columns;  // by function or inlined copy
  for (const Row& row : rows) {
    // No later line may stand in for one whose debug info was not read.
    if ((unread || !found.starts.empty()) && row.line != found.line) break;
    if (std::optional<UnreadDebugInfo> here = info.UnreadAt(row.address)) {
      unread = std::move(here);
      found.line = row.line;
      continue;
    }
    std::vector<Dwarf_Die> scopes = info.ScopesAround(row.address);
    if (scopes.empty() || !info.IsRealRow(row.row, scopes)) continue;
    LeaveCallees(scopes, test, row.line);
    const auto [first, is_new] = first_columns.try_emplace(
        std::find_if(scopes.rbegin(), scopes.rend(), IsCall)->addr, row.column);
    if (!is_new && (!row.is_apart || row.column != first->second)) continue;
    found.line = row.line;
    found.starts.push_back({row.address, std::move(scopes), row.row});
  }
  if (found.starts.empty() && unread) return NotRead(*unread);
  if (found.starts.empty())
    return Fail("has no code from line {} of {} or any after it. Name an earlier line.", line,
                file);
  return found;
}

}  // namespace pmud
