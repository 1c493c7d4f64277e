#include "client/trace_request.h"

#include "common/limits.h"

namespace pmud {
namespace {

// Totals that need no stacks are taken without them.
uint32_t FramesToCapture(const Options& options) {
  const ViewOptions& view = options.view;
  if (!view.totals || view.by.stack || view.format == Format::kFolded) {
    return view.max_stack.value_or(kDefaultMaxStack);
  }
  return view.by.caller ? 2 : 0;
}

pb::TraceRequest SettingsOf(const Options& options) {
  pb::TraceRequest request;
  request.set_follow(options.follow);
  request.set_max_stack(FramesToCapture(options));
  request.set_no_inline(options.view.no_inline);
  if (options.events) request.mutable_events()->Add(options.events->begin(), options.events->end());
  request.set_default_events(!options.events && options.command != Command::kStat);
  request.set_max_samples(options.view.max_samples.value_or(0));
  request.set_duration_ns(options.duration_ns);
  request.set_buffer_bytes(options.buffer_bytes);
  request.set_sample_every(options.sample_every);
  request.set_max_rate(options.max_rate);
  if (options.view.totals) {
    request.mutable_count_by()->set_pid(options.view.by.pid);
    request.mutable_count_by()->set_comm(options.view.by.comm);
  }
  request.mutable_command()->Add(options.target_command.begin(), options.target_command.end());
  return request;
}

}  // namespace

Result<Fd> OpenTargetProcess(pid_t pid) {
  Result<Fd> pidfd = OpenPidfd(pid);
  if (pidfd.ok()) {
    if (IsReadable(pidfd->get()))
      return Fail("process {} has already exited. Name a running one.", pid);
    return pidfd;
  }
  const Result<std::string> process = ReadStatusField(pid, "Tgid");
  if (!process.ok()) return Fail("there is no process {}. Find its pid with pgrep.", pid);
  if (*process == std::to_string(pid)) return pidfd;
  return Fail("{} is a thread of process {}. Use -p {}.", pid, *process, *process);
}

Result<TraceRequest> TraceRequest::Prepare(const Options& options, const TargetCommand* command) {
  TraceRequest request;
  request.settings_ = SettingsOf(options);
  for (const pid_t pid : options.pids) {
    PMUD_ASSIGN(request.pidfds_.emplace_back(), OpenTargetProcess(pid));
  }
  if (command != nullptr) request.command_pidfd_ = command->pidfd();

  PMUD_ASSIGN(
      FileFinder finder,
      FileFinder::For(options.pids, command != nullptr ? command->program() : "", options.follow));
  for (const std::string& spec : options.specs) {
    PMUD_ASSIGN(request.specs_.emplace_back(), finder.Find(spec));
  }
  if (request.settings_.max_stack() > 0) request.expected_files_ = finder.FilesOfTargets();
  if (options.follow) return request;
  for (const std::string& label : finder.unused_labels()) {
    request.notices_.push_back(fmt::format(
        "the target does not use {} yet, so there are hits only if it loads or execs it later.",
        label));
  }
  return request;
}

Result<> TraceRequest::SendTo(DaemonLink& daemon) const {
  pb::Request request;
  pb::TraceRequest& trace = *request.mutable_trace();
  trace = settings_;
  for (const FoundSpec& spec : specs_) *trace.add_specs() = daemon.Pass(spec);
  for (const FoundFile& file : expected_files_) *trace.add_expected_files() = daemon.Pass(file);
  for (const Fd& pidfd : pidfds_) trace.add_targets()->set_descriptor(daemon.Pass(pidfd.get()));
  if (command_pidfd_ >= 0) {
    pb::Target& target = *trace.add_targets();
    target.set_descriptor(daemon.Pass(command_pidfd_));
    target.set_from_exec(true);
  }
  return daemon.Send(request);
}

}  // namespace pmud
