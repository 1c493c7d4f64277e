// `diff --format csv`: writes a line for each measure of each function, or with --by stack of each
// stack. Times are in nanoseconds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/views/csv/csv_line.h"
#include "client/views/csv/csv_views.h"
#include "client/views/diff/changes.h"

namespace pmud {
namespace {

// A label has its value only as JSON and as text, where a string is in quotes.
std::string LabelCell(const Profile::Label& label) {
  if (label.json == "null") return {};
  if (IsJsonNumber(label.json)) return label.json;
  const std::string_view text = label.text;
  const bool has_quotes = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return CsvText(has_quotes ? text.substr(1, text.size() - 2) : text);
}

// Every row of a profile has the same keys.
std::string HeadingOfChanges(const std::vector<Change>& changes, bool with_stack) {
  CsvLine line;
  line.Text("probe").Text("function");
  if (!changes.empty()) {
    for (const Profile::Label& label : changes.front().labels) line.Text(label.key);
  }
  line.Text("measure").Text("before").Text("after").Text("change");
  if (with_stack) line.Text("stack");
  return line.End();
}

std::string LineOfMeasure(const Change& change, const Change::Measure& measure, bool with_stack) {
  CsvLine line;
  line.Text(NameOf(*change.probe)).Text(change.probe->function());
  for (const Profile::Label& label : change.labels) line.Cell(LabelCell(label));
  line.Text(measure.name).Number(measure.before).Number(measure.after);
  const bool has_both = measure.before && measure.after;
  line.Cell(has_both ? fmt::format("{}", __int128_t{*measure.after} - *measure.before) : "");
  if (with_stack)
    line.Text(fmt::format("{}{}", fmt::join(change.stack, " < "), change.is_cut ? " < [cut]" : ""));
  return line.End();
}

}  // namespace

void WriteChangesCsv(const Profile& before, const Profile& after, const ViewOptions& options,
                     Output& output) {
  std::vector<Change> changes = ChangesOf(before, after, options.by.stack);
  KeepLargestChanges(options, changes);
  output.Write(HeadingOfChanges(changes, options.by.stack));
  for (const Change& change : changes) {
    for (const Change::Measure& measure : change.measures)
      output.Write(LineOfMeasure(change, measure, options.by.stack));
  }
  Say(before.name + ": " + before.summary_line);
  Say(after.name + ": " + after.summary_line);
}

}  // namespace pmud
