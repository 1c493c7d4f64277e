// A diff, as a table for the functions and then one for each stack that changed most.
#include <algorithm>

#include "client/views/diff/changes.h"
#include "client/views/parts/table.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kUsualStacks = 5;

std::string Amount(const Change::Measure& measure, std::optional<uint64_t> value) {
  if (!value) return measure.weight == nullptr ? "-" : "?";
  return measure.is_time ? FormatDuration(*value) : WithCommas(*value);
}

void AddRows(const Change& change, std::vector<Column>& columns) {
  std::string name = NameOf(*change.probe);
  for (const Profile::Label& label : change.labels)
    name += fmt::format(" {}={}", label.key, label.text);
  for (const Change::Measure& measure : change.measures) {
    const auto& [before, after] = measure.values;
    std::string difference;
    std::string share;
    if (before && after && before != after) {
      const uint64_t size = std::max(*before, *after) - std::min(*before, *after);
      const char* sign = after > before ? "+" : "-";
      difference = sign + Amount(measure, size);
      share = before == 0 ? "new" : sign + Percentage(size, *before);
    }
    const std::array cells{std::exchange(name, ""),
                           measure.name,
                           Amount(measure, before),
                           Amount(measure, after),
                           before && before == after ? "=" : difference,
                           share};
    for (size_t i = 0; i < cells.size(); ++i) columns[i].cells.push_back(Printable(cells[i]));
  }
}

// Each change gets its rows, and then its stack if it has one.
void WriteTable(const std::vector<Change>& changes, Output& output) {
  std::vector<Column> columns{{false, {"function"}}, {false, {"measure"}}, {true, {"before"}},
                              {true, {"after"}},     {true, {"change"}},   {true, {""}}};
  for (const Change& change : changes) AddRows(change, columns);
  const std::vector<std::string> lines = TableLines(columns);
  auto line = lines.begin();
  output.Write(output.Styled(Style::kStrong, *line++) + '\n');
  for (const Change& change : changes) {
    for (size_t i = 0; i < change.measures.size(); ++i) output.Write(*line++ + '\n');
    for (size_t i = 1; i < change.stack.size(); ++i)
      output.Write(
          fmt::format("    from {}\n", output.Styled(Style::kName, Printable(change.stack[i]))));
    if (change.is_cut) output.Write(output.Styled(Style::kWarning, "    ... cut") + '\n');
    if (!change.stack.empty() || change.measures.size() > 1 || &change == &changes.back())
      output.Write("\n");
  }
}

}  // namespace

void WriteChangesText(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output) {
  const std::vector<Change> functions = ChangesOf(before, after, false);
  if (!functions.empty()) WriteTable(functions, output);

  std::vector<Change> stacks = ChangesOf(before, after, true);
  std::erase_if(stacks, [&](const Change& change) {
    const auto is_same = [](const Change::Measure& measure) {
      return measure.values[0] == measure.values[1];
    };
    return !options.by.stack &&
           (change.stack.size() < 2 || std::ranges::all_of(change.measures, is_same));
  });
  const size_t changed = stacks.size();
  if (!options.by.stack) stacks.resize(std::min(changed, kUsualStacks));
  if (!stacks.empty()) {
    const std::string title =
        changed == stacks.size()
            ? "by stack"
            : fmt::format("the {} of {} that changed most; --by stack shows all", stacks.size(),
                          Counted(changed, "stack"));
    output.Write(output.Styled(Style::kStrong, title) + '\n');
    WriteTable(stacks, output);
  }
  output.Write(fmt::format("before: {}: {}\nafter:  {}: {}\n", Printable(before.name),
                           before.summary_line, Printable(after.name), after.summary_line));
}

}  // namespace pmud
