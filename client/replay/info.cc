#include "client/replay/info.h"

#include <fmt/format.h>

#include "client/views/parts/json_parts.h"
#include "client/views/view.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxNotices = 1000;

template <typename Texts>
std::vector<std::string> Copies(const Texts& texts) {
  return {texts.begin(), texts.end()};
}

std::string VersionOf(const Recording& recording) {
  const std::optional<FormatVersion>& version = recording.version();
  return version ? fmt::format("{}.{}", version->major, version->minor) : "";
}

const pb::Summary* SummaryOf(const Recording& recording) {
  return recording.summary() ? &*recording.summary() : nullptr;
}

}  // namespace

void InfoSink::OnHeader(const pb::Header& header) {
  std::set<std::string> names;
  std::set<std::string> values;
  for (const pb::Probe& probe : header.probes()) {
    if (names.insert(NameOf(probe)).second) probes_.push_back(NameOf(probe));
    for (const pb::Field& field : probe.fields()) {
      if (values.insert(field.name()).second) values_.push_back(field.name());
    }
  }
  for (const pb::Module& module : header.modules())
    modules_.emplace(module.path(), module.build_id());
}

void InfoSink::OnSample(const Sample& sample) {
  samples_ += sample.count;
  last_ns_ = std::max(last_ns_, sample.end_ns());
  Process& process = processes_[sample.thread->pid];
  if (process.samples == 0 || sample.thread->tid == sample.thread->pid)
    process.comm = sample.thread->comm;
  process.samples += sample.count;
  if (sample.stack == nullptr) return;
  if (sample.stack->id >= seen_stacks_.size()) seen_stacks_.resize(sample.stack->id + 1);
  if (seen_stacks_[sample.stack->id]) return;
  seen_stacks_[sample.stack->id] = true;
  std::string_view last;
  for (const Frame* frame : sample.stack->frames) {
    if (std::exchange(last, frame->module).data() != frame->module.data() && !frame->module.empty())
      modules_.emplace(frame->module, frame->build_id);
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
  add("made with", ShellWords(Copies(origin.invocation())));
  add("command", ShellWords(Copies(origin.command())));
  add("host", origin.host());
  add("kernel", fmt::format("Linux {} {}", origin.kernel(), origin.architecture()));
  if (origin.cpu_count() > 0) add("cpu", fmt::format("{} x {}", origin.cpu_count(), origin.cpu()));
  add("started",
      fmt::format("{}, at @{}.{:06} on the samples' clock", FormatWallTime(FirstWallNs(header)),
                  FirstTimeNs(header) / kNsPerSecond, FirstTimeNs(header) / 1000 % 1'000'000));
  add("duration",
      fmt::format(
          "{}{}{}", recording.summary() ? "" : "at least ", FormatDuration(DurationNs(recording)),
          header.window_start_ns() > header.start_time_ns() ? ", the last of a longer trace" : ""));
  add("probes", Several(probes_));
  add("samples",
      fmt::format(
          "{}, {}{}", header.has_returns() ? "whole calls" : "hits",
          header.max_stack() > 0 ? fmt::format("with up to {} frames", header.max_stack())
                                 : "without stacks",
          header.sample_every() > 1 ? fmt::format(", 1 in {}", header.sample_every()) : ""));
  add("events",
      header.counters().empty() ? "none" : fmt::format("{}", fmt::join(header.counters(), ", ")));
  add("values", fmt::format("{}", fmt::join(values_, ", ")));
  std::vector<std::string> processes;
  for (const auto& [pid, process] : processes_)
    processes.push_back(
        fmt::format("{} {} ({})", process.comm, pid, Counted(process.samples, "sample")));
  add("processes", Several(processes));
  const char* label = "build ids";
  for (const auto& [path, build_id] : modules_)
    add(std::exchange(label, ""),
        fmt::format("{:<40}  {}", build_id.empty() ? "none" : Hex(build_id), path));
  for (const std::string& notice : notices_) add("notice", notice);
  add("summary", SummaryText(SummaryOf(recording), samples_, std::nullopt));
  return text;
}

std::string InfoSink::Json(const Recording& recording) const {
  const pb::Header& header = *recording.header();
  const pb::Origin& origin = header.origin();
  const auto texts = [](const auto& all) {
    return JsonArray(all,
                     [](std::string_view one) { return one.empty() ? R"("")" : JsonString(one); });
  };
  std::string line = R"({"type":"info")";
  const auto add = [&](const char* key, const auto& json) {
    line += fmt::format(R"(,"{}":{})", key, json);
  };
  add("file", JsonString(recording.name()));
  add("bytes", recording.bytes_read());
  add("format_version", JsonString(VersionOf(recording)));
  add("pmud_version", JsonString(origin.pmud_version()));
  add("invocation", origin.invocation().empty() ? "null" : texts(origin.invocation()));
  add("command", origin.command().empty() ? "null" : texts(origin.command()));
  add("host", JsonString(origin.host()));
  add("kernel", JsonString(origin.kernel()));
  add("architecture", JsonString(origin.architecture()));
  add("cpu", JsonString(origin.cpu()));
  add("cpu_count", origin.cpu_count() > 0 ? std::to_string(origin.cpu_count()) : "null");
  add("start_wall_ns", FirstWallNs(header));
  add("start_time_ns", FirstTimeNs(header));
  add("duration_ns", recording.summary() ? std::to_string(DurationNs(recording)) : "null");
  add("probes", texts(probes_));
  add("returns", header.has_returns());
  add("max_stack", header.max_stack());
  add("sample_every", SampleEvery(header));
  add("events", texts(header.counters()));
  add("values", texts(values_));
  add("processes", JsonArray(processes_, [](const auto& entry) {
        return fmt::format(R"({{"pid":{},"comm":{},"samples":{}}})", entry.first,
                           JsonString(entry.second.comm), entry.second.samples);
      }));
  add("modules", JsonArray(modules_, [](const auto& module) {
        return fmt::format(R"({{"path":{},"build_id":{}}})", JsonString(module.first),
                           JsonString(Hex(module.second)));
      }));
  add("notices", texts(notices_));
  add("damaged", recording.is_damaged());
  return line + "}\n" + JsonSummary(SummaryOf(recording), samples_, std::nullopt);
}

}  // namespace pmud
