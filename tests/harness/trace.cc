#include "tests/harness/trace.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "common/text.h"

namespace pmud::test {
namespace {

template <typename T>
void Read(const Json& object, const char* key, T& value) {
  if (const auto found = object.find(key); found != object.end() && !found->is_null())
    found->get_to(value);
}

JsonFrame ToFrame(const Json& object) {
  JsonFrame frame;
  std::string address = "0";
  Read(object, "function", frame.function);
  Read(object, "offset", frame.offset);
  Read(object, "address", address);
  Read(object, "module", frame.module);
  Read(object, "file", frame.file);
  Read(object, "line", frame.line);
  Read(object, "inlined", frame.inlined);
  Read(object, "function_address", frame.function_address);
  frame.address = std::stoull(address, nullptr, 16);
  return frame;
}

void ReadNumbers(const Json& value, const std::string& path, JsonRecord& record) {
  if (value.is_number()) record.numbers[path] = value;
  if (!value.is_structured() || path == "stack" || path == "args") return;
  for (const auto& item : value.items())
    ReadNumbers(item.value(), path + (path.empty() ? "" : ".") + item.key(), record);
}

void ReadCall(const Json& object, JsonRecord& record) {
  for (const char* group : {"args", "key"}) {
    if (!object.contains(group)) continue;
    for (const auto& item : object[group].items()) record.args[item.key()] = item.value().dump();
  }
  if (object.contains("retval")) record.retval = object["retval"].dump();
  if (object.contains("retval")) Read(object, "ended", record.ended);
  Read(object, "missing", record.missing);
  Read(object, "cut", record.cut);
  if (object.contains("ended") || object.contains("sum")) ReadNumbers(object, "", record);
}

JsonRecord ToRecord(const Json& object) {
  JsonRecord record;
  const Json& key = object.contains("key") ? object["key"] : object;
  Read(object, "time_ns", record.time_ns);
  Read(key, "pid", record.pid);
  Read(object, "tid", record.tid);
  Read(object, "cpu", record.cpu);
  Read(key, "comm", record.comm);
  Read(object, "probe", record.probe);
  Read(object, "function", record.function);
  Read(key, "caller", record.caller);
  Read(object, "count", record.count);
  // With --fast a sample has no stack by default, and so none that could be cut.
  record.stack_complete = RunsWithFast() && !object.contains("stack");
  Read(object, "stack_complete", record.stack_complete);
  Read(object, "stack_cut", record.stack_cut);
  if (object.contains("counters")) {
    for (const auto& item : object["counters"].items()) {
      record.counters[item.key()] =
          item.value().is_null() ? std::optional<uint64_t>() : item.value().get<uint64_t>();
    }
  }
  if (object.contains("stack")) {
    for (const Json& frame : object["stack"]) record.stack.push_back(ToFrame(frame));
  }
  ReadCall(object, record);
  return record;
}

void CheckSummary(const Trace& trace) {
  const auto& summary = trace.summary;
  if (summary.empty()) throw std::runtime_error("there is no summary. stderr: " + trace.err);
  uint64_t samples = trace.samples.size();
  for (const JsonRecord& row : trace.rows) samples += row.count;
  if (samples != summary.at("samples"))
    throw std::runtime_error("the summary miscounts the samples");
  if (summary.contains("hits") &&
      summary.at("hits") != samples + summary.at("lost") + summary.at("skipped")) {
    throw std::runtime_error("the summary does not add up");
  }
}

}  // namespace

bool RunsWithFast() { return std::getenv("PMUD_TEST_FAST") != nullptr; }

std::string JsonRecord::Call() const {
  std::string values;
  for (const auto& [name, value] : args) values += (values.empty() ? "" : ", ") + value;
  const std::string call = fmt::format("{}({})", function, values);
  if (ended == "return") return call + " = " + retval;
  return ended.empty() ? call : call + " " + ended;
}

Words Trace::Calls() const {
  Words calls;
  for (const JsonRecord& sample : samples) calls.push_back(sample.Call());
  return calls;
}

Words JsonRecord::Functions() const {
  Words names;
  for (const JsonFrame& frame : stack) names.push_back(frame.function);
  return names;
}

Words JsonRecord::FunctionsUpTo(const std::string& last) const {
  Words names = Functions();
  const auto found = std::find(names.begin(), names.end(), last);
  if (found != names.end()) names.erase(std::next(found), names.end());
  return names;
}

std::map<std::string, uint64_t> Trace::HitsByFunction() const {
  std::map<std::string, uint64_t> hits;
  for (const JsonRecord& sample : samples) ++hits[sample.function];
  for (const JsonRecord& row : rows) hits[row.function] += row.count;
  return hits;
}

std::map<uint64_t, uint64_t> Trace::HitsByPid() const {
  std::map<uint64_t, uint64_t> hits;
  for (const JsonRecord& sample : samples) ++hits[sample.pid];
  for (const JsonRecord& row : rows) hits[row.pid] += row.count;
  return hits;
}

size_t Trace::CompleteStacks() const {
  return std::count_if(samples.begin(), samples.end(),
                       [](const JsonRecord& sample) { return sample.stack_complete; });
}

Trace ParseTrace(Outcome outcome) {
  Trace trace{std::move(outcome)};
  for (const std::string_view line : Split(trace.out, '\n')) {
    if (!trace.summary.empty()) throw std::runtime_error("a line follows the summary");
    const Json object = Json::parse(line);
    const std::string type = object.at("type");
    if (type == "summary") {
      const Json flat = object.flatten();
      for (const auto& item : flat.items()) {
        if (item.value().is_number()) trace.summary[item.key().substr(1)] = item.value();
      }
    } else if (type == "stat") {
      trace.rows.push_back(ToRecord(object));
    } else if (type == "slowest") {
      trace.slowest.push_back(ToRecord(object));
    } else {
      trace.samples.push_back(ToRecord(object));
    }
  }
  CheckSummary(trace);
  return trace;
}

std::vector<Json> JsonLines(const std::string& out) {
  std::vector<Json> lines;
  for (const std::string_view line : Split(out, '\n')) lines.push_back(Json::parse(line));
  return lines;
}

std::vector<Json> LinesOfType(const std::string& out, const std::string& type) {
  std::vector<Json> lines = JsonLines(out);
  std::erase_if(lines, [&](const Json& line) { return line.at("type") != type; });
  return lines;
}

}  // namespace pmud::test
