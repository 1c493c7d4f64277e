// `diff --format text`: writes a table of the functions, and then one of the stacks that changed
// most.
#include <algorithm>
#include <array>
#include <map>

#include "client/views/diff/changes.h"
#include "client/views/parts/short_names.h"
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

using ProbeNames = std::map<const pb::Probe*, std::string>;

ProbeNames ShortNamesOf(const Profile& before, const Profile& after) {
  ProbeNames names;
  for (const pb::Header* header : {&before.header, &after.header}) {
    std::vector<std::string> own = ShortProbeNames(*header, ShowFile::kIfUseful);
    for (int i = 0; i < header->probes_size(); ++i) names[&header->probes(i)] = std::move(own[i]);
  }
  return names;
}

void AddRows(const Change& change, std::string name, std::vector<Column>& columns) {
  for (const Profile::Label& label : change.labels)
    name += fmt::format(" {}={}", label.key, label.text);
  for (const Change::Measure& measure : change.measures) {
    const std::optional<uint64_t>& before = measure.before;
    const std::optional<uint64_t>& after = measure.after;
    std::string difference;
    std::string percentage;
    if (before && before == after) {
      difference = "=";
    } else if (before && after) {
      const char* sign = after > before ? "+" : "-";
      difference = sign + Amount(measure, measure.Distance());
      percentage = before == 0 ? "new" : sign + Percentage(measure.Distance(), *before);
    }
    const std::array cells{
        name,       measure.name, Amount(measure, before), Amount(measure, after),
        difference, percentage};
    for (size_t i = 0; i < cells.size(); ++i) columns[i].cells.push_back(Printable(cells[i]));
    name.clear();  // Only the first row has it.
  }
}

// Each change gets its rows, and then its stack if it has one.
void WriteTable(const std::vector<Change>& changes, const ProbeNames& names, Output& output) {
  std::vector<Column> columns{{.cells = {"function"}},
                              {.cells = {"measure"}},
                              {.is_number = true, .cells = {"before"}},
                              {.is_number = true, .cells = {"after"}},
                              {.is_number = true, .cells = {"change"}},
                              {.is_number = true, .cells = {""}}};
  for (const Change& change : changes) AddRows(change, names.at(change.probe), columns);
  const std::vector<std::string> lines = TableLines(columns);
  output.Write(output.Styled(Style::kStrong, lines[0]) + '\n');
  size_t first_line = 1;
  for (const Change& change : changes) {
    for (size_t i = 0; i < change.measures.size(); ++i) output.Write(lines[first_line + i] + '\n');
    first_line += change.measures.size();
    for (size_t i = 1; i < change.stack.size(); ++i)
      output.Write(
          fmt::format("    from {}\n", output.Styled(Style::kName, Printable(change.stack[i]))));
    if (change.is_cut) output.Write(output.Styled(Style::kWarning, "    ... cut") + '\n');
    const bool has_many_lines = !change.stack.empty() || change.measures.size() > 1;
    const bool is_last = &change == &changes.back();
    if (has_many_lines || is_last) output.Write("\n");
  }
}

// Without callers, a stack would only repeat its function's rows.
bool IsWorthShowing(const Change& change) {
  const bool has_callers = change.stack.size() >= 2;
  const bool has_changed = std::ranges::any_of(change.measures, [](const Change::Measure& measure) {
    return measure.before != measure.after;
  });
  return has_callers && has_changed;
}

}  // namespace

void WriteChangesText(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output) {
  const ProbeNames names = ShortNamesOf(before, after);
  std::vector<Change> functions = ChangesOf(before, after, /*by_stack=*/false);
  KeepLargestChanges(options, functions);
  if (!functions.empty()) WriteTable(functions, names, output);

  std::vector<Change> stacks = ChangesOf(before, after, /*by_stack=*/true);
  if (!options.by.stack)
    std::erase_if(stacks, [](const Change& change) { return !IsWorthShowing(change); });
  // With --top, the stacks are those of the functions that are shown.
  if (options.top_rows > 0) {
    std::erase_if(stacks, [&](const Change& stack) {
      return std::ranges::none_of(functions, [&](const Change& function) {
        return function.probe->function() == stack.probe->function() &&
               function.labels == stack.labels;
      });
    });
    KeepLargestChanges(options, stacks);
  }
  const size_t changed = stacks.size();
  if (!options.by.stack) stacks.resize(std::min(changed, kUsualStacks));
  if (!stacks.empty()) {
    const std::string title =
        changed == stacks.size()
            ? "by stack"
            : fmt::format("the {} of {} that changed most; --by stack shows all", stacks.size(),
                          Counted(changed, "stack"));
    output.Write(output.Styled(Style::kStrong, title) + '\n');
    WriteTable(stacks, names, output);
  }
  output.Write(fmt::format("before: {}: {}\nafter:  {}: {}\n", Printable(before.name),
                           before.summary_line, Printable(after.name), after.summary_line));
}

}  // namespace pmud
