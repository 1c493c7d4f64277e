// `diff --format json`: writes one JSON object for each function, or with --by stack for each
// stack.
#include <fmt/format.h>

#include <algorithm>

#include "client/views/diff/changes.h"
#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"

namespace pmud {
namespace {

using Measure = Change::Measure;

// Each of these three gives one aspect of a measure as JSON.
using AspectOf = std::string (*)(const Measure&);

std::string BeforeJson(const Measure& measure) { return JsonNumber(measure.before); }

std::string AfterJson(const Measure& measure) { return JsonNumber(measure.after); }

std::string DifferenceJson(const Measure& measure) {
  if (!measure.before || !measure.after) return "null";
  return fmt::format("{}", __int128_t{*measure.after} - *measure.before);
}

Weight::Source SourceOf(const Measure& measure) {
  return measure.weight != nullptr ? measure.weight->source : Weight::Source::kTime;
}

// Adds an object of the measures from one source, if there are any.
void AddMeasureGroup(std::string_view key, Weight::Source source, const Change& change,
                     AspectOf aspect, JsonBuilder& json) {
  if (std::ranges::count(change.measures, source, SourceOf) == 0) return;
  json.Key(key).BeginObject();
  for (const Measure& measure : change.measures) {
    if (SourceOf(measure) != source) continue;
    const bool is_total_time = source == Weight::Source::kTime && measure.weight != nullptr;
    json.Key(is_total_time ? "total" : measure.name).Raw(aspect(measure));
  }
  json.EndObject();
}

// The object has the same keys as a row of `stat --format json`.
void AddMeasures(std::string_view key, const Change& change, AspectOf aspect, JsonBuilder& json) {
  json.Key(key).BeginObject();
  for (const Measure& measure : change.measures) {
    if (SourceOf(measure) == Weight::Source::kCount) json.Key("count").Raw(aspect(measure));
    if (SourceOf(measure) == Weight::Source::kSum) json.Key("sum").Raw(aspect(measure));
  }
  AddMeasureGroup("duration_ns", Weight::Source::kTime, change, aspect, json);
  AddMeasureGroup("counters", Weight::Source::kCounter, change, aspect, json);
  json.EndObject();
}

std::string ChangeLine(const Change& change, bool with_stack) {
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("diff");
  json.Members(JsonProbe(*change.probe));
  json.Key("key").BeginObject();
  for (const Profile::Label& label : change.labels) json.Key(label.key).Raw(label.json);
  json.EndObject();
  AddMeasures("before", change, BeforeJson, json);
  AddMeasures("after", change, AfterJson, json);
  AddMeasures("change", change, DifferenceJson, json);
  if (with_stack) {
    json.Key("stack").BeginArray();
    for (const std::string_view name : change.stack)
      json.BeginObject().Key("function").TextOrNull(name).EndObject();
    json.EndArray();
    json.Key("stack_complete").Bool(!change.is_cut);
  }
  return json.EndObject().Line();
}

std::string_view WithoutLineEnd(std::string_view line) { return line.substr(0, line.size() - 1); }

}  // namespace

void WriteChangesJson(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output) {
  std::vector<Change> changes = ChangesOf(before, after, options.by.stack);
  KeepLargestChanges(options, changes);
  for (const Change& change : changes) output.Write(ChangeLine(change, options.by.stack));

  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("summary");
  json.Key("before").Raw(WithoutLineEnd(before.summary_json));
  json.Key("after").Raw(WithoutLineEnd(after.summary_json));
  output.Write(json.EndObject().Line());
}

}  // namespace pmud
