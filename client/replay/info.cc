#include "client/replay/info.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/view.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxNotices = 1000;

using RepeatedText = google::protobuf::RepeatedPtrField<std::string>;

std::string CommandText(const RepeatedText& words) {
  return ShellWords({words.begin(), words.end()});
}

// Returns an empty string if the version was lost to damage.
std::string VersionOf(const Recording& recording) {
  const std::optional<FormatVersion>& version = recording.version();
  return version ? fmt::format("{}.{}", version->major, version->minor) : "";
}

const pb::Summary* SummaryOf(const Recording& recording) {
  return recording.summary() ? &*recording.summary() : nullptr;
}

std::string StartText(const pb::Header& header) {
  const uint64_t seconds = FirstTimeNs(header) / kNsPerSecond;
  const uint64_t microseconds = FirstTimeNs(header) % kNsPerSecond / 1000;
  return fmt::format("{}, at @{}.{:06} on the samples' clock", FormatWallTime(FirstWallNs(header)),
                     seconds, microseconds);
}

// For example "whole calls, with up to 127 frames, 1 in 100".
std::string KindOfSamplesText(const pb::Header& header) {
  std::string text = header.has_returns() ? "whole calls" : "hits";
  if (header.max_stack() > 0) {
    text += fmt::format(", with up to {} frames", header.max_stack());
  } else {
    text += ", without stacks";
  }
  if (header.has_why()) text += ", and where their time went";
  if (header.sample_every() > 1) text += fmt::format(", 1 in {}", header.sample_every());
  return text;
}

template <typename Texts>
void AddTextArray(JsonBuilder& json, std::string_view key, const Texts& texts) {
  json.Key(key).BeginArray();
  for (const std::string& text : texts) json.Text(text);
  json.EndArray();
}

void AddWordsOrNull(JsonBuilder& json, std::string_view key, const RepeatedText& words) {
  if (words.empty()) {
    json.Key(key).Null();
  } else {
    AddTextArray(json, key, words);
  }
}

void AddOrigin(JsonBuilder& json, const pb::Origin& origin) {
  json.Key("pmud_version").TextOrNull(origin.pmud_version());
  AddWordsOrNull(json, "invocation", origin.invocation());
  AddWordsOrNull(json, "command", origin.command());
  json.Key("host").TextOrNull(origin.host());
  json.Key("kernel").TextOrNull(origin.kernel());
  json.Key("architecture").TextOrNull(origin.architecture());
  json.Key("cpu").TextOrNull(origin.cpu());
  json.Key("cpu_count")
      .Number(origin.cpu_count() > 0 ? std::optional(origin.cpu_count()) : std::nullopt);
}

}  // namespace

void InfoSink::OnHeader(const pb::Header& header) {
  std::set<std::string> seen_probes;
  std::set<std::string> seen_values;
  for (const pb::Probe& probe : header.probes()) {
    const bool is_new_probe = seen_probes.insert(NameOf(probe)).second;
    if (is_new_probe) probes_.push_back(NameOf(probe));
    for (const pb::Field& field : probe.fields()) {
      const bool is_new_value = seen_values.insert(field.name()).second;
      if (is_new_value) values_.push_back(field.name());
    }
  }
  for (const pb::Module& module : header.modules())
    modules_.insert({module.path(), module.build_id()});
}

void InfoSink::OnSample(const Sample& sample) {
  samples_ += sample.count;
  last_ns_ = std::max(last_ns_, sample.end_ns());
  Process& process = processes_[sample.thread->pid];
  // A process is named after its main thread, if that has any sample.
  const bool is_main_thread = sample.thread->tid == sample.thread->pid;
  if (process.samples == 0 || is_main_thread) process.comm = sample.thread->comm;
  process.samples += sample.count;
  if (sample.stack != nullptr) NoteModulesOf(*sample.stack);
}

void InfoSink::NoteModulesOf(const Stack& stack) {
  if (stack.id >= seen_stacks_.size()) seen_stacks_.resize(stack.id + 1);
  if (seen_stacks_[stack.id]) return;
  seen_stacks_[stack.id] = true;
  // The frames of one module share its name, so a run of them is found by comparing pointers.
  const char* previous_module = nullptr;
  for (const Frame* frame : stack.frames) {
    if (frame->module.data() != previous_module && !frame->module.empty())
      modules_.insert({std::string(frame->module), std::string(frame->build_id)});
    previous_module = frame->module.data();
  }
}

void InfoSink::OnNotice(std::string_view notice) {
  if (notices_.size() < kMaxNotices) notices_.emplace_back(notice);
}

void InfoSink::OnReset() { seen_stacks_.clear(); }

uint64_t InfoSink::DurationNs(const Recording& recording) const {
  const uint64_t end_ns = recording.summary() ? recording.summary()->end_time_ns() : last_ns_;
  return DurationUntil(*recording.header(), end_ns);
}

std::string InfoSink::DurationText(const Recording& recording) const {
  const pb::Header& header = *recording.header();
  std::string text = recording.summary() ? "" : "at least ";
  text += FormatDuration(DurationNs(recording));
  const bool is_window = header.window_start_ns() > header.start_time_ns();
  if (is_window) text += ", the last of a longer trace";
  return text;
}

std::string InfoSink::ProcessesText() const {
  std::vector<std::string> texts;
  for (const auto& [pid, process] : processes_)
    texts.push_back(
        fmt::format("{} {} ({})", process.comm, pid, Counted(process.samples, "sample")));
  return Several(texts);
}

std::string InfoSink::Text(const Recording& recording) const {
  const pb::Header& header = *recording.header();
  const pb::Origin& origin = header.origin();
  std::string text;
  const auto add = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) text += fmt::format("{:<11}{}\n", label, Printable(value));
  };
  add("file", fmt::format("{}, {}", recording.name(), FormatSize(recording.bytes_read())));
  add("format", VersionOf(recording));
  add("made by", "pmud " + origin.pmud_version());
  add("made with", CommandText(origin.invocation()));
  add("command", CommandText(origin.command()));
  add("host", origin.host());
  // A trace of several nodes has no one kernel.
  if (!origin.kernel().empty())
    add("kernel", fmt::format("Linux {} {}", origin.kernel(), origin.architecture()));
  if (origin.cpu_count() > 0) add("cpu", fmt::format("{} x {}", origin.cpu_count(), origin.cpu()));
  add("started", StartText(header));
  add("duration", DurationText(recording));
  add("probes", Several(probes_));
  add("samples", KindOfSamplesText(header));
  add("events",
      header.counters().empty() ? "none" : fmt::format("{}", fmt::join(header.counters(), ", ")));
  add("values", fmt::format("{}", fmt::join(values_, ", ")));
  add("processes", ProcessesText());
  const char* label = "build ids";
  for (const auto& [path, build_id] : modules_) {
    add(label, fmt::format("{:<40}  {}", build_id.empty() ? "none" : Hex(build_id), path));
    label = "";  // Only the first line has it.
  }
  for (const std::string& notice : notices_) add("notice", notice);
  add("summary", SummaryText(SummaryOf(recording), samples_, std::nullopt));
  return text;
}

std::string InfoSink::Json(const Recording& recording) const {
  const pb::Header& header = *recording.header();
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("info");
  json.Key("file").TextOrNull(recording.name());
  json.Key("bytes").Number(recording.bytes_read());
  json.Key("format_version").TextOrNull(VersionOf(recording));
  AddOrigin(json, header.origin());
  json.Key("start_wall_ns").Number(FirstWallNs(header));
  json.Key("start_time_ns").Number(FirstTimeNs(header));
  json.Key("duration_ns")
      .Number(recording.summary() ? std::optional(DurationNs(recording)) : std::nullopt);
  AddTextArray(json, "probes", probes_);
  json.Key("returns").Bool(header.has_returns());
  json.Key("max_stack").Number(header.max_stack());
  json.Key("sample_every").Number(SampleEvery(header));
  AddTextArray(json, "events", header.counters());
  AddTextArray(json, "values", values_);

  json.Key("processes").BeginArray();
  for (const auto& [pid, process] : processes_) {
    json.BeginObject();
    json.Key("pid").Number(pid);
    json.Key("comm").TextOrNull(process.comm);
    json.Key("samples").Number(process.samples);
    json.EndObject();
  }
  json.EndArray();

  json.Key("modules").BeginArray();
  for (const ModuleBuild& module : modules_) {
    json.BeginObject();
    json.Key("path").TextOrNull(module.path);
    json.Key("build_id").TextOrNull(Hex(module.build_id));
    json.EndObject();
  }
  json.EndArray();

  AddTextArray(json, "notices", notices_);
  json.Key("damaged").Bool(recording.is_damaged());
  json.EndObject();
  return json.Line() + JsonSummary(SummaryOf(recording), samples_, std::nullopt);
}

}  // namespace pmud
