#include "client/live/trace_request.h"

#include "client/opencl/functions.h"
#include "client/targets/code_copiers.h"
#include "client/targets/debuginfod.h"
#include "common/limits.h"

namespace pmud {
namespace {

// Totals that need no stacks are taken without them.
uint32_t FramesToCapture(const Options& options) {
  const ViewOptions& view = options.view;
  if (options.command == Command::kExplain) return 0;
  if (!view.totals || view.keeps_stacks_apart() || view.slowest > 0) {
    return view.max_stack.value_or(kDefaultMaxStack);
  }
  return view.by.caller ? 2 : 0;
}

pb::TraceRequest SettingsOf(const Options& options) {
  pb::TraceRequest request;
  request.set_follow(options.follow);
  request.set_detach(options.detach);
  request.set_backlog_bytes(options.backlog_bytes);
  request.set_max_stack(FramesToCapture(options));
  request.set_no_inline(options.view.no_inline);
  if (options.events) request.mutable_events()->Add(options.events->begin(), options.events->end());
  request.set_default_events(!options.events && (options.command == Command::kProbe ||
                                                 options.command == Command::kRecord));
  request.set_returns(options.returns);
  request.set_slower_than_ns(options.slower_than_ns);
  request.set_max_samples(options.view.max_samples.value_or(0));
  request.set_duration_ns(options.duration_ns);
  request.set_buffer_bytes(options.buffer_bytes);
  request.set_sample_every(options.sample_every);
  request.set_max_rate(options.max_rate);
  if (const ViewOptions& view = options.view; view.totals && options.command != Command::kOpenCl) {
    pb::Grouping& by = *request.mutable_count_by();
    by.set_stack(view.keeps_stacks_apart());
    by.set_caller(view.by.caller);
    by.set_pid(view.by.pid);
    by.set_comm(view.by.comm);
    by.mutable_values()->Add(view.by.values.begin(), view.by.values.end());
    by.set_sum(view.sum);
    by.set_slowest(view.slowest);
    by.set_ignores_stacks(!view.keeps_stacks_apart() && !view.by.caller);
    by.set_interval_ns(view.interval_ns);
  }
  request.mutable_command()->Add(options.target_command.begin(), options.target_command.end());
  request.mutable_invocation()->Add(options.invocation.begin(), options.invocation.end());
  request.set_max_value_bytes(options.max_value_bytes);
  if (options.command == Command::kOpenCl) request.set_subject(std::string(kOpenClSubject));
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

Result<std::vector<PlannedSpec>> SpecsAsTyped(const Options& options, FileFinder& finder) {
  pb::Spec shared;
  shared.mutable_captures()->Add(options.captures.begin(), options.captures.end());
  shared.set_all_args(options.all_args);
  shared.set_filter(options.filter);
  shared.set_uretprobe(options.uretprobe);
  shared.set_until(options.until);
  std::vector<PlannedSpec> specs;
  for (const std::string& spec : options.specs) {
    PMUD_ASSIGN(FoundSpec found, finder.Find(spec));
    specs.push_back({std::move(found), shared});
  }
  return specs;
}

Result<TraceRequest> TraceRequest::Prepare(const Options& options, const TargetCommand* command,
                                           SpecPlanner plan_specs) {
  TraceRequest request;
  request.settings_ = SettingsOf(options);
  for (const pid_t pid : options.pids) {
    PMUD_ASSIGN(request.pidfds_.emplace_back(), OpenTargetProcess(pid));
  }
  if (command != nullptr) request.command_pidfd_ = command->pidfd();

  PMUD_ASSIGN(request.cgroup_, OpenCgroup(options.cgroup));
  PMUD_ASSIGN(FileFinder finder,
              FileFinder::For(options, command != nullptr ? command->program() : "",
                              request.cgroup_.processes));
  PMUD_ASSIGN(request.specs_, plan_specs(options, finder));
  std::vector<FoundFile> named;
  for (const PlannedSpec& spec : request.specs_)
    named.insert(named.end(), spec.found.files.begin(), spec.found.files.end());
  std::vector<FoundFile>& expected = request.expected_files_;
  expected = finder.FilesOfTargets();
  if (command != nullptr && options.command != Command::kExplain) {
    for (const FoundFile& file : named) {
      const bool is_program = !expected.empty() && file.fd == expected.front().fd;
      PMUD_TRY(CheckCodeStaysInPlace(options.target_command, file.path, is_program));
    }
  }
  const std::vector<FoundFile> to_come = finder.FilesToCome(named);
  if (request.settings_.max_stack() > 0)
    named.insert(named.end(), expected.begin(), expected.end());
  expected.insert(expected.end(), to_come.begin(), to_come.end());
  FetchDebugFiles(named, options.socket);
  if (options.follow || options.command == Command::kOpenCl) return request;
  for (const std::string& label : finder.unused_labels()) {
    request.notices_.push_back(fmt::format(
        "the target does not use {} yet, so there are hits only if it loads or execs it later.",
        label));
  }
  return request;
}

Result<> TraceRequest::SendTo(DaemonLink& daemon, pb::TraceRequest* (pb::Request::*place)()) const {
  pb::Request request;
  pb::TraceRequest& trace = *(request.*place)();
  trace = settings_;
  for (const PlannedSpec& spec : specs_)
    (*trace.add_specs() = daemon.Pass(spec.found)).MergeFrom(spec.settings);
  for (const FoundFile& file : expected_files_) *trace.add_expected_files() = daemon.Pass(file);
  for (const Fd& pidfd : pidfds_) trace.add_targets()->set_descriptor(daemon.Pass(pidfd.get()));
  if (cgroup_.folder.valid()) trace.set_cgroup(daemon.Pass(cgroup_.folder.get()));
  if (command_pidfd_ >= 0) {
    pb::Target& target = *trace.add_targets();
    target.set_descriptor(daemon.Pass(command_pidfd_));
    target.set_from_exec(true);
  }
  return daemon.Send(request);
}

}  // namespace pmud
