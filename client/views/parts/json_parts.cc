#include "client/views/parts/json_parts.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/views/parts/json_builder.h"
#include "client/views/parts/time_of_day.h"
#include "client/views/parts/values_json.h"
#include "common/text.h"
#include "trace/unknown_cpu.h"

namespace pmud {
namespace {

std::string JsonFrame(const ShownFrame& shown) {
  const Frame& frame = shown.frame;
  const Location& location = shown.location;
  const std::string line = location.line == 0 ? "null" : std::to_string(location.line);
  if (frame.is_python()) {
    return fmt::format(R"({{"function":{},"offset":null,"address":null,"module":null,"file":{},)"
                       R"("line":{},"inlined":false,"language":"python"}})",
                       JsonString(location.function), JsonString(location.file), line);
  }
  // An inlined call has no start of its own to count from.
  const bool has_offset = !shown.is_inlined && !location.function.empty();
  std::string out = fmt::format(R"({{"function":{},"offset":{},)", JsonString(location.function),
                                has_offset ? std::to_string(frame.offset) : "null");
  if (frame.is_file_offset) {
    out += fmt::format(R"("address":null,"file_offset":"{:#x}")", frame.address);
  } else {
    out += fmt::format(R"("address":"{:#x}")", frame.address);
  }
  out += R"(,"module":)" + JsonString(frame.module);
  if (frame.knows_start)
    out += fmt::format(R"(,"function_address":"{:#x}")", frame.address - frame.offset);
  return out + fmt::format(R"(,"file":{},"line":{},"inlined":{}}})", JsonString(location.file),
                           line, shown.is_inlined);
}

void AddEngineShare(pb::Engine engine, const pb::EngineShares::Share& share, JsonBuilder& json) {
  json.Key(EngineName(engine)).BeginObject();
  json.Key("functions").Number(share.functions());
  json.Key("hits").Number(share.hits());
  json.EndObject();
}

}  // namespace

void AppendGroup(std::string_view name, std::string_view brackets, std::string_view members,
                 std::string& out) {
  if (!members.empty())
    out += fmt::format(R"(,"{}":{}{}{})", name, brackets[0], members.substr(1), brackets[1]);
}

std::string JsonKey(std::string_view name) { return JsonString(name.empty() ? "?" : name) + ':'; }

std::string JsonString(std::string_view text) {
  if (text.empty()) return "null";
  std::string out = "\"";
  out.reserve(text.size() + 2);
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  // Most text needs no escapes at all, so its plain start is copied in one piece.
  const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
  out += text.substr(0, plain);
  text.remove_prefix(plain);
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    text.remove_prefix(character.size());
    if (length == 0) {
      out += fmt::format(R"(\\x{:02x})", static_cast<uint8_t>(character[0]));
    } else if (const char32_t code = CodePointOf(character); IsControl(code)) {
      out += fmt::format(R"(\u{:04x})", static_cast<uint32_t>(code));
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += character;
    }
  }
  out += '"';
  return out;
}

std::string JsonNumber(std::optional<uint64_t> value) {
  return value ? std::to_string(*value) : "null";
}

std::string JsonAge(const Call& call) {
  return call.was_in_progress() ? R"(,"age_ns":)" + JsonNumber(call.age_ns) : "";
}

std::string JsonThread(const Thread& thread) {
  std::string places;
  const auto add_place = [&](const char* key, std::string_view name) {
    if (!name.empty()) places += fmt::format(R"(,"{}":{})", key, JsonString(name));
  };
  add_place("host", thread.host);
  add_place("namespace", thread.in.pod_namespace);
  add_place("pod", thread.in.pod);
  add_place("container", thread.in.container);
  return fmt::format(R"({},"pid":{},"tid":{},"comm":{})", places, thread.pid, thread.tid,
                     JsonString(thread.comm));
}

std::string JsonProbe(const pb::Probe& probe) {
  return fmt::format(R"(,"probe":{},"function":{})", JsonString(NameOf(probe)),
                     JsonString(probe.function()));
}

std::string JsonStack(const ShownStack& stack, std::string_view key) {
  std::string out = fmt::format(R"(,"{}":)", key) + JsonArray(stack.frames, JsonFrame);
  out += fmt::format(R"(,"{}_complete":{})", key, stack.is_complete());
  if (!stack.is_complete()) out += fmt::format(R"(,"{}_cut":"{}")", key, ReasonFor(stack.end).word);
  return out;
}

std::string JsonStackLine(const ShownStack& stack) {
  std::string line;
  for (const ShownFrame& frame : stack.frames) {
    if (!line.empty()) line += " < ";
    line += FunctionOrModule(frame);
  }
  if (!stack.is_complete()) line += " < [cut]";
  return R"(,"stack":)" + JsonString(line);
}

SampleJsonWriter::SampleJsonWriter(const pb::Header& header, bool time_of_day)
    : header_(header), time_of_day_(time_of_day), ratios_(RatiosOf(header)) {
  for (const pb::Probe& probe : header.probes()) probes_.push_back(JsonProbe(probe));
  for (const std::string& name : header.counters()) counters_.push_back(JsonKey(name));
}

template <typename Values>
void SampleJsonWriter::AppendCounts(const Values& values, std::string& out) const {
  if (counters_.empty()) return;
  out += R"(,"counters":{)";
  for (size_t i = 0; i < counters_.size(); ++i) {
    if (i > 0) out += ',';
    out += counters_[i];
    out += values[i] ? std::to_string(*values[i]) : "null";
  }
  out += '}';
}

void SampleJsonWriter::AppendCounters(const CounterValues& values, std::string& out) const {
  AppendCounts(values, out);
  std::string ratios;
  for (const Ratio& ratio : ratios_) {
    const std::optional<double> value = ratio.Of(values);
    ratios +=
        fmt::format(",{}{}", JsonKey(ratio.name), value ? fmt::format("{:.4g}", *value) : "null");
  }
  AppendGroup("ratios", "{}", ratios, out);
}

void SampleJsonWriter::AppendTimeSplit(const Call& call, uint64_t calls,
                                       const CounterValues& counters, std::string& out) const {
  if (!counters_.empty()) {
    out += fmt::format(R"(,"on_cpu_ns":{},"off_cpu_ns":{})", JsonNumber(call.on_cpu_ns),
                       call.on_cpu_ns ? std::to_string(OffCpuNs(call)) : "null");
  }
  const std::optional<ProbeOverhead> overhead = OverheadOf(header_, call, counters, calls);
  if (!overhead) {
    out += R"(,"overhead":null)";
    return;
  }
  out += fmt::format(R"(,"overhead":{{"duration_ns":{})", overhead->ns);
  AppendCounts(overhead->counters, out);
  out += '}';
}

void SampleJsonWriter::AppendValues(const Sample& sample, std::string& out) const {
  AppendValuesJson(header_, sample, out);
}

void SampleJsonWriter::BeginSample(std::string_view type, const Sample& sample,
                                   std::string_view thread, std::string& out) const {
  const std::string cpu = sample.cpu == kUnknownCpu ? "null" : std::to_string(sample.cpu);
  fmt::format_to(std::back_inserter(out), R"({{"type":"{}","time_ns":{}{},"cpu":{}{})", type,
                 sample.time_ns, thread, cpu, probes_[sample.probe]);
  if (time_of_day_)
    out += fmt::format(R"(,"time_of_day":"{}")", TimestampText(header_, sample.time_ns));
  if (!sample.values.empty() || header_.has_returns()) AppendValues(sample, out);
  if (header_.has_returns()) {
    out +=
        fmt::format(R"(,"ended":"{}","duration_ns":{})", EndingName(sample.call.ending),
                    sample.call.has_returned() ? std::to_string(sample.call.duration_ns) : "null");
    out += JsonAge(sample.call);
    AppendTimeSplit(sample.call, sample.count, sample.counters, out);
  }
  AppendCounters(sample.counters, out);
}

std::string JsonSummary(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks) {
  const auto from_summary = [summary](uint64_t (pb::Summary::*get)() const) {
    return summary == nullptr ? std::nullopt : std::optional((summary->*get)());
  };
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("summary");
  json.Key("hits").Number(from_summary(&pb::Summary::hits));
  json.Key("samples").Number(samples);
  json.Key("lost").Number(from_summary(&pb::Summary::lost));
  json.Key("skipped").Number(from_summary(&pb::Summary::skipped));
  json.Key("untraced_children").Number(from_summary(&pb::Summary::untraced_children));
  if (cut_stacks) {
    json.Key("cut_stacks").Number(cut_stacks);
    json.Key("copied_stacks").Number(from_summary(&pb::Summary::copied_stacks));
  }
  if (summary != nullptr) {
    if (summary->damaged() > 0) json.Key("damaged").Number(summary->damaged());
    if (summary->late_processes() > 0) json.Key("late_processes").Number(summary->late_processes());
    if (summary->has_engines()) {
      json.Key("engines").BeginObject();
      AddEngineShare(pb::ENGINE_PATCH, summary->engines().patch(), json);
      AddEngineShare(pb::ENGINE_UPROBE, summary->engines().uprobe(), json);
      json.EndObject();
    }
    if (!summary->failed_hosts().empty()) {
      json.Key("failed_hosts").BeginArray();
      for (const pb::FailedHost& failed : summary->failed_hosts()) {
        json.BeginObject();
        json.Key("host").TextOrNull(failed.host());
        json.Key("reason").TextOrNull(failed.reason());
        json.EndObject();
      }
      json.EndArray();
    }
    if (summary->has_command_status())
      json.Key("command_status").Raw(std::to_string(summary->command_status()));
  }
  return json.EndObject().Line();
}

}  // namespace pmud
